//! Cursor: `projects/SLUG/agent-transcripts/ID/ID.jsonl`. It logs no results, usage or model.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::{Source, USUAL};
use crate::Host;
use crate::sessions::emitter::Emitter;
use crate::sessions::typed::{inside, without};
use crate::sessions::{Body, Found, Json, Log, slug};

pub const SOURCE: Source = Source {
    host: "cursor",
    agent: "cursor",
    display_name: "Cursor",
    main_files: &["transcript.jsonl"],
    discover,
    read,
    ..USUAL
};

fn discover(machine: &Host, found: &mut Found) {
    for (slug, project) in found.list(&machine.home().join(".cursor/projects")) {
        let transcripts = found.list(&project.join("agent-transcripts"));
        let cwd = transcripts.first().and_then(|_| folder_with_slug(Path::new("/"), &slug));
        for (name, path) in transcripts {
            let log = match name.strip_suffix(".jsonl") {
                Some(id) => Log::at(id, SOURCE.main_files[0], path.clone()),
                None => Log::at(&name, SOURCE.main_files[0], path.join(format!("{name}.jsonl"))),
            };
            let Some(mut log) = log else { continue };
            log.sidecars = found.below(&path.join("subagents"), "sidecars/subagents/");
            log.hints.cwd = cwd.as_ref().map(|cwd| cwd.display().to_string());
            log.hints.project_slug = Some(format!("-{slug}"));
            found.logs.push(log);
        }
    }
}

/// The slug is all that is known of the working folder, and its dashes may stand for anything.
fn folder_with_slug(parent: &Path, rest: &str) -> Option<PathBuf> {
    fs::read_dir(parent).ok()?.flatten().find_map(|entry| {
        let name = slug(&entry.file_name().to_string_lossy());
        let name = Some(name.trim_matches('-')).filter(|name| !name.is_empty())?;
        match rest.trim_start_matches('-').strip_prefix(name)? {
            "" => Some(entry.path()).filter(|path| path.is_dir()),
            rest => folder_with_slug(&entry.path(), rest.strip_prefix('-')?),
        }
    })
}

fn read(log: &Log, out: &mut Emitter) -> io::Result<()> {
    out.about.client = Some("cursor".into());
    [&log.main].into_iter().chain(out.subagent_logs(log)).try_for_each(|file| out.rows(file, |_| false, row))
}

fn row(row: Json, out: &mut Emitter) {
    let content = row.at("message").at("content");
    match (row.any(&["role", "type"]).text(), row.at("status").text()) {
        ("user", _) => {
            let text = content.prose();
            out.date(inside(&text, "timestamp").and_then(time));
            let query =
                text.split_once("<user_query>").and_then(|(_, rest)| Some(rest.rsplit_once("</user_query>")?.0));
            let bare = || ["attached_files", "timestamp"].iter().fold(Cow::from(&*text), without);
            out.user(&query.map_or_else(bare, Cow::from));
        }
        ("assistant", _) => {
            out.say(Body::Reply, &content.prose());
            for block in content.items().filter(|block| block.at("type").text() == "tool_use") {
                out.call("", block.at("name").text(), block.at("input"));
            }
        }
        ("turn_ended", "aborted") => out.emit(Body::Interrupt),
        ("turn_ended", "error") => out.emit(Body::ProviderError(row.at("error").text())),
        ("turn_ended", _) => {}
        (kind, _) => out.emit(Body::Unknown(kind, row)),
    }
}

/// As in `Monday, Jan 4, 2027, 6:26 PM (UTC+5:30)`.
fn time(prose: &str) -> Option<Timestamp> {
    let (local, zone) = prose.split_once(", ")?.1.split_once(" (UTC")?;
    let formats = ["%b %d, %Y, %I:%M %p", "%B %d, %Y, %I:%M %p"];
    let local = formats.iter().find_map(|format| DateTime::strptime(format, local.replace('\u{202f}', " ")).ok())?;
    let mut parts = zone.trim_matches([')', '+', '-']).split(':').map(|part| part.parse::<u8>().map_or(0, i32::from));
    let seconds = parts.next()? * 3600 + parts.next().unwrap_or(0) * 60;
    Offset::from_seconds(if zone.starts_with('-') { -seconds } else { seconds }).ok()?.to_timestamp(local).ok()
}
