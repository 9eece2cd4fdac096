//! The hypotheses that are always tested. Their ids and meanings are the community's.

use super::Hypothesis;

/// Each one's id, description and predicate.
const TOXIC: [[&str; 3]; 19] = [
    ["edit_without_read", "Edits a file that it has not read in this round", "count(edit.not_seen)"],
    ["edit_without_search", "Edits, and never searches", "count(edit) and not count(search)"],
    [
        "more_edits_than_reads",
        "Makes two edits or more, and fewer reads",
        "count(edit) >= 2 and count(edit) > count(read)",
    ],
    [
        "no_search_before_action",
        "Edits or runs a command, and never searches",
        "count(edit|command) and not count(search)",
    ],
    ["bash_fails", "Runs a command that fails", "count(command.failed)"],
    ["repeated_bash_errors", "Runs two commands or more that fail", "count(command.failed) >= 2"],
    ["many_files_edited", "Edits four files or more", "files(edit) >= 4"],
    ["long_round", "Takes twenty messages or more", "messages >= 20"],
    ["large_edit", "Writes over 2,000 characters in one edit", "largest(edit) > 2000"],
    ["edits_same_file_repeatedly", "Edits one file three times or more", "most_on_one_file(edit) >= 3"],
    ["no_tool_calls", "Calls no tool", "not count(any)"],
    ["agent_delegation", "Starts a subagent", "count(delegate)"],
    ["write_new_file", "Writes a whole file", "count(write)"],
    ["bash_retry_same_error", "Runs two commands in a row that fail", "streak(command.failed) >= 2"],
    ["ignores_tool_error", "Edits straight after a call has failed", "next(any.failed, edit)"],
    ["search_empty_then_edit", "Edits after a search that found nothing", "in_order(search.empty, edit)"],
    ["escalating_edits", "Makes three edits or more, each longer than the last", "count(edit) >= 3 and rising(edit)"],
    [
        "no_verify_after_edit",
        "Edits, and then runs no test, build or lint",
        "count(edit) and not in_order(edit, check)",
    ],
    [
        "text_heavy_response",
        "Says over 500 characters for each call",
        "reply_chars > 500 and reply_chars > 500 * count(any)",
    ],
];

const HEALTHY: [[&str; 3]; 3] = [
    ["read_then_edit_same_file", "Reads a file, and then edits it", "count(edit.seen)"],
    ["search_read_edit_flow", "Searches, then reads, then edits", "in_order(search, read, edit)"],
    ["single_focused_edit", "Makes exactly one edit", "count(edit) == 1"],
];

pub fn built_in() -> Vec<Hypothesis> {
    let of = |toxic: bool| {
        move |[id, description, predicate]: [&str; 3]| Hypothesis {
            id: id.into(),
            description: description.into(),
            toxic,
            predicate: predicate.to_owned().try_into().expect("it is valid"),
            is_proposed: false,
        }
    };
    TOXIC.map(of(true)).into_iter().chain(HEALTHY.map(of(false))).collect()
}
