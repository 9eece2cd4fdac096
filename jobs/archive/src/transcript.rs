//! A session as Markdown. All that comes from the log is in fences, so none of it is markup.

use std::io::{self, Write};

use retro_agents::sessions::normalized::clipped;
use retro_agents::sessions::{Action, Body, Event};

use crate::Key;

pub(crate) const SIGNATURE: &str = "<!-- retro transcript, format 1 -->";
const LONGEST_ASIDE: usize = 400;

pub(crate) struct Transcript<W> {
    out: W,
    subagent: Option<String>,
}

impl<W: Write> Transcript<W> {
    pub fn begin(key: &Key, mut out: W) -> io::Result<Self> {
        writeln!(out, "{SIGNATURE}\n# `{key}`")?;
        Ok(Self { out, subagent: None })
    }

    pub fn write(&mut self, event: &Event) -> io::Result<()> {
        let aside = |text| clipped(text, LONGEST_ASIDE);
        let (heading, text) = match &event.body {
            Body::Prompt(text) if event.subagent.is_some() => ("## Brief", (*text).into()),
            Body::Prompt(text) | Body::SlashCommand(text) => ("## User", (*text).into()),
            Body::Reply(text) => ("## Assistant", (*text).into()),
            Body::Reasoning(text) => ("### Reasoning", aside(text)),
            Body::Call(call) => {
                let detail = match &call.action {
                    Action::Edit { paths, lines } => format!("{} ({lines} lines)", paths.join(", ")),
                    Action::Other => clipped(&serde_json::to_string(&call.input)?, LONGEST_ASIDE).into(),
                    action => action.subject().into(),
                };
                ("### Call", format!("{}: {detail}", call.name).into())
            }
            Body::Outcome(it) => (if it.failed { "### Failure" } else { "### Result" }, aside(it.output)),
            Body::ProviderError(text) => ("### Provider error", aside(text)),
            Body::Interrupt => ("## Interrupted", "".into()),
            Body::Denial => ("### Denied", "".into()),
            Body::Compaction => ("## Compacted", "".into()),
            Body::Injected(_) | Body::Spend(_) | Body::Note(..) | Body::Unknown(..) => return Ok(()),
        };
        if event.subagent != self.subagent.as_deref() {
            self.subagent = event.subagent.map(str::to_owned);
            write!(self.out, "\n# {}\n", event.subagent.map_or("Main conversation", |_| "Subagent"))?;
        }
        write!(self.out, "\n{heading}")?;
        if let Some(at) = event.at.filter(|_| heading.starts_with("## ")) {
            write!(self.out, ", {at:.0}")?;
        }
        let id = event.id.replace(|c: char| !c.is_ascii_alphanumeric() && !":._#-".contains(c), "_");
        writeln!(self.out, " <a id=\"{id}\"></a>")?;
        if text.is_empty() { Ok(()) } else { self.fence(&text) }
    }

    fn fence(&mut self, text: &str) -> io::Result<()> {
        let longest_run = || text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(if text.contains("```") { longest_run() + 1 } else { 3 });
        writeln!(self.out, "{fence}")?;
        // The file is often printed to a terminal.
        for part in text.trim_end().split(|c: char| c.is_control() && c != '\n' && c != '\t') {
            self.out.write_all(part.as_bytes())?;
        }
        writeln!(self.out, "\n{fence}")
    }
}
