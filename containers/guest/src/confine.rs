//! `guest confine [--read-only PATH]... [--read-write PATH]... -- COMMAND...`, as Ghostlab's launcher is called.
//!
//! Landlock keeps the command from all other paths, and from tracing or signalling what started it.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::about;
use crate::sys::Ruleset;

const O_PATH: i32 = 0o10_000_000;

const EXECUTE: u64 = 1;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_FOLDER: u64 = 1 << 3;
const TRUNCATE: u64 = 1 << 14;
/// All that the third version of Landlock knows.
const EVERYTHING: u64 = (TRUNCATE << 1) - 1;

pub fn exec(mut arguments: &[String]) -> io::Result<Infallible> {
    let rules = Ruleset::denying(EVERYTHING)?;
    while let [flag, path, rest @ ..] = arguments {
        let access = match flag.as_str() {
            "--read-only" => EXECUTE | READ_FILE | READ_FOLDER,
            "--read-write" => EVERYTHING,
            _ => break,
        };
        if let Ok(opened) = File::options().read(true).custom_flags(O_PATH).open(path) {
            let possible =
                if opened.metadata()?.is_dir() { EVERYTHING } else { EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE };
            rules.allow(&opened, access & possible).map_err(about(path))?;
        }
        arguments = rest;
    }
    let command = arguments.strip_prefix(&["--".to_owned()]).unwrap_or(arguments);
    let (program, arguments) = command.split_first().ok_or(io::Error::other("a command must follow --"))?;
    rules.enforce()?;
    Err(about(program)(Command::new(program).args(arguments).exec()))
}
