//! Work in the background. The command starts itself again, and waits until that one has checked its input and begun.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, process};

use anyhow::{Context, Result};
use retro_orchestrator::RunId;
use retro_orchestrator::history::log_folder;
use retro_store::At;
use serde_json::json;

use crate::cli::Global;
use crate::{Exit, output};

const MARK: &str = "RETRO_DETACHED";
/// The last that the detached one prints here.
const UNDER_WAY: &str = "under way\n";

pub fn is_the_detached_one() -> bool {
    env::var_os(MARK).is_some()
}

pub fn start() -> Result<Exit> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env(MARK, "1").stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = command.spawn().context("cannot start the run in the background")?;
    let announcement = child.stdout.take().map(io::read_to_string).transpose()?.unwrap_or_default();
    let Some(announcement) = announcement.strip_suffix(UNDER_WAY) else {
        // It has said why on our stderr.
        process::exit(child.wait()?.code().unwrap_or(Exit::Failed as i32));
    };
    announcement.lines().try_for_each(output::print).map(|()| Exit::Done)
}

/// In the detached process, and only once: leaves the terminal, and prints to the run's folder from here on.
pub fn let_go(global: &Global, root: &Path, run: RunId) -> Result<()> {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if !is_the_detached_one() || IS_DONE.swap(true, Ordering::Relaxed) {
        return Ok(());
    }
    let (folder, path) = (log_folder(root, run), log_folder(root, run).join("retro.txt"));
    let log = fs::create_dir_all(folder).and_then(|()| File::create(&path)).at(&path)?;
    global.print(&json!({"run": run.to_string(), "log": path.to_string_lossy()}), |_| run.to_string())?;
    output::note(format!("Run {run} goes on in the background. `retro jobs watch {run}` follows it."));
    leave_terminal(&log)
}

pub fn leave_terminal(log: &File) -> Result<()> {
    rustix::process::setsid()?;
    output::print(UNDER_WAY.trim_end())?;
    rustix::stdio::dup2_stderr(log)?;
    Ok(rustix::stdio::dup2_stdout(log)?)
}
