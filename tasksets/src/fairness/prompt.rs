//! A commit's message, or a user's turns, as a task's prompt.

use std::sync::LazyLock;

use regex::Regex;

use crate::mining::Source;
use crate::{Code, Verdict};

/// A line that is a trailer wherever it stands. Squashed commits have them in the middle.
static KNOWN_TRAILER: LazyLock<Regex> = LazyLock::new(|| {
    let keys = "[a-z-]+-(by|on|to|with)|change-id|git-svn-id|cc|pr-url|differential revision|[a-z]+-(rev|source-)id";
    Regex::new(&format!(r"(?i)^\s*(({keys})\s*:|\(cherry picked from commit \w+\)\s*$)")).expect("it is valid")
});

/// A line that is a trailer if the last paragraph has nothing else. `Note: some prose` is not one.
static TRAILER: LazyLock<Regex> = LazyLock::new(|| {
    let reference = r"(\S*[#/@\d]\S*[ ,]*)+";
    Regex::new(&format!(r"^(\w+(-\w+)+: .*|(?i:fixes|closes|resolves|refs?): .*|\w+: {reference})$"))
        .expect("it is valid")
});

/// A link or a number that leads to the finished work, with the words that introduce it.
static LINK_TO_FIX: LazyLock<Regex> = LazyLock::new(|| {
    let link = r"<?https?://\S*/(pulls?|commits?|compare|merge_requests|pull-requests|changeset)/[^\s)>]*>?";
    let lead = r"(\b(see|closes|fixes|fixed in|pr|via|from|refs?)\b:? *)?";
    let pattern = format!(
        r"(?im)\[[^\]]*\]\({link}\)| ?\({lead}{link}\)| ?{lead}{link}| *\([#!]\d+\)|^Merge (pull request|branch) .*"
    );
    Regex::new(&pattern).expect("it is valid")
});

/// Words that say nothing of what to do.
const FILLER: &str = "a add address addressed again and apply bug bugfix bugs build change changes ci cleanup close closes code \
                      comment comments commit failing feedback fix fixed fixes fixup for from issue lint minor misc more \
                      nit nits oops per pr refactor resolves review small some stuff suggestion suggestions temp test \
                      tests the tmp tweak tweaks typo update updated updates wip";

pub fn of_source(source: &Source) -> Verdict<String> {
    if source.is_from_session() { with_goal(source.message().into()) } else { from_commit_message(source.message()) }
}

fn from_commit_message(message: &str) -> Verdict<String> {
    with_goal(without_links(&without_trailers(message)))
}

fn with_goal(prompt: String) -> Verdict<String> {
    let mut words = prompt.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    if words.all(|word| FILLER.split(' ').any(|filler| filler.eq_ignore_ascii_case(word))) {
        return Err(Code::NoStableGoal.because(format!("the message {prompt:?} does not say what to do")));
    }
    Ok(prompt)
}

pub(super) fn without_links(message: &str) -> String {
    tidied(&LINK_TO_FIX.replace_all(message, ""))
}

/// Closes the gaps that removals leave.
pub(super) fn tidied(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().map(str::trim_end).map(|it| if it == "." { "" } else { it }).collect();
    lines.dedup_by(|line, before| line.is_empty() && before.is_empty());
    lines.join("\n").trim().to_owned()
}

fn without_trailers(message: &str) -> String {
    let mut lines = message.trim().lines().map(str::trim_end);
    let subject = lines.next().unwrap_or_default();
    let mut kept = vec![subject];
    let mut in_trailer = false;
    for line in lines {
        in_trailer = KNOWN_TRAILER.is_match(line) || (in_trailer && line.starts_with([' ', '\t']));
        if !in_trailer {
            kept.push(line);
        }
    }
    let mut text = tidied(&kept.join("\n"));
    // A forge puts a rule of dashes above the trailers of a squashed commit.
    while let Some((body, last)) = text.trim_end().rsplit_once("\n\n")
        && last.lines().all(|line| TRAILER.is_match(line) || line.chars().all(|c| c == '-'))
    {
        text.truncate(body.len());
    }
    text.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trailers_go_and_prose_stays() {
        for (message, prompt) in [
            ("Add x\r\n\r\nWhy.\r\n\r\nSigned-off-by: A <a@example.com>\r\nFixes: #12\r\n", "Add x\n\nWhy."),
            (
                "Add x\n\n* one\n\nCo-authored-by: A\n  B\n\n* two\n\n-----\n\nCo-authored-by: A",
                "Add x\n\n* one\n\n* two",
            ),
            ("Add x\n\nNote: it must keep the order", "Add x\n\nNote: it must keep the order"),
            ("Add x\n\nTicket: AB-12\nX-Team: core\n(cherry picked from commit 1a2b3c)", "Add x"),
            ("Add x (#12)\n\nSee https://example.com/a/b/pull/12\n\nWhy.", "Add x\n\nWhy."),
            ("built-in: add x", "built-in: add x"),
        ] {
            assert_eq!(from_commit_message(message).unwrap(), prompt);
        }
    }

    #[test]
    fn a_message_must_state_a_goal() {
        for message in ["", "WIP", "Fix #123", "Address review comments\n\nSigned-off-by: A"] {
            assert_eq!(from_commit_message(message).unwrap_err().code, Code::NoStableGoal);
        }
        assert!(from_commit_message("修复缓存").is_ok());
    }
}
