//! RetroCode's spellings, such as `retro --offline --dir .`.

use std::ffi::OsString;

/// A flag that chooses what to do, and the command that it stands for.
const MODES: [(&str, &[&str]); 11] = [
    ("--offline", &["playbook", "update"]),
    ("--up", &["playbook", "up"]),
    ("--down", &["playbook", "down"]),
    ("--hypogen", &["hypotheses", "generate"]),
    ("--submit", &["hypotheses", "submit"]),
    ("--pull", &["hypotheses", "pull"]),
    ("--contribute", &["hypotheses", "contribute"]),
    ("--export-skills", &["skills", "export"]),
    ("--import-skills", &["skills", "import"]),
    ("--analyzeme", &["wrapped"]),
    ("--monitor", &["blast-radius", "--serve"]),
];

/// Other flags, and what they become. Those that are not here keep their names.
const FLAGS: [(&str, &[&str]); 3] = [("--verbose", &["--interactive"]), ("--silent", &[]), ("--label-llm", &[])];

/// `None` unless the line begins with a flag, and has one of the modes.
pub fn translate(line: &[OsString]) -> Option<Vec<OsString>> {
    let meaning =
        |table: &[(&str, &'static [&'static str])], word: &OsString| Some(table.iter().find(|it| word == it.0)?.1);
    let (program, words) = line
        .split_first()
        .filter(|(_, words)| words.first().is_some_and(|it| it.as_encoded_bytes().starts_with(b"-")))?;
    let (place, command) = words.iter().enumerate().find_map(|(place, word)| Some((place, meaning(&MODES, word)?)))?;
    let mut translated = Vec::from_iter([program.clone()].into_iter().chain(command.iter().map(OsString::from)));
    for word in words[..place].iter().chain(&words[place + 1..]) {
        translated
            .extend(meaning(&FLAGS, word).map_or(vec![word.clone()], |it| it.iter().map(OsString::from).collect()));
    }
    Some(translated)
}
