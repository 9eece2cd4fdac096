//! Tells what a person typed from what a host writes in the user's turn.

use std::borrow::Cow;

/// Blocks that a host adds to typed text.
const ADDED: [&str; 4] = ["system-reminder", "ide_opened_file", "ide_selection", "ide_diagnostics"];
/// How a message begins that nobody typed.
const INJECTED: [&str; 18] = [
    "<local-command-",
    "<task-notification>",
    "<bash-input>",
    "<bash-stdout>",
    "<bash-stderr>",
    "<agent-message",
    "<teammate-message",
    "<cross-session-message",
    "<user-prompt-submit-hook>",
    "<environment_context>",
    "<user_instructions>",
    "<user_shell_command>",
    "<turn_aborted>",
    "<subagent_notification>",
    "<skill>",
    "<system_notification>",
    "# AGENTS.md instructions",
    "Caveat: The messages below were generated",
];

#[derive(Debug, PartialEq)]
pub(super) enum Typed<'a> {
    Prompt(Cow<'a, str>),
    SlashCommand(String),
    Interrupt,
    Injected,
}

impl<'a> Typed<'a> {
    pub fn of(text: &'a str) -> Self {
        let text = ADDED.iter().fold(Cow::from(text.trim()), without);
        if text.starts_with("<command-name>") || text.starts_with("<command-message>") {
            let name = inside(&text, "command-name").or(inside(&text, "command-message")).unwrap_or_default();
            let arguments = inside(&text, "command-args").unwrap_or_default();
            Self::SlashCommand(format!("/{} {arguments}", name.trim_start_matches('/')).trim_end().into())
        } else if text.starts_with("[Request interrupted by user") {
            Self::Interrupt
        } else if text.is_empty() || INJECTED.iter().any(|start| text.starts_with(start)) {
            Self::Injected
        } else {
            Self::Prompt(text)
        }
    }
}

/// The text before, inside and after the first such element.
fn split<'a>(text: &'a str, tag: &str) -> Option<[&'a str; 3]> {
    let (before, rest) = text.contains('<').then(|| text.split_once(&format!("<{tag}>")))??;
    rest.split_once(&format!("</{tag}>")).map(|(inside, after)| [before, inside, after])
}

pub(super) fn inside<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    split(text, tag).map(|[_, inside, _]| inside.trim())
}

pub(super) fn without<'a>(text: Cow<'a, str>, tag: &&str) -> Cow<'a, str> {
    let (mut kept, mut rest) = (String::new(), &*text);
    while let Some([before, _, after]) = split(rest, tag) {
        (kept, rest) = (kept + before, after);
    }
    if rest.len() == text.len() { text } else { (kept + rest).trim().to_owned().into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_leading_tag_makes_a_command() {
        let command = "<command-message>fix</command-message>\n<command-args>a\nb</command-args>";
        assert_eq!(Typed::of(command), Typed::SlashCommand("/fix a\nb".into()));
        let quoted = "why is <command-name>/x</command-name> in my log?";
        assert_eq!(Typed::of(quoted), Typed::Prompt(quoted.into()));
        assert_eq!(Typed::of("<system-reminder>x</system-reminder>\ngo"), Typed::Prompt("go".into()));
        assert_eq!(Typed::of("<system-reminder>x</system-reminder>"), Typed::Injected);
    }
}
