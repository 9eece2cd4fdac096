//! The few system calls that the standard library lacks.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_short, c_ulong};
use std::fs;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::Duration;

const POLLIN: c_short = 1;
const RLIMIT_CORE: c_int = 4;
const SIGKILL: c_int = 9;
const SIGCONT: c_int = 18;
const WNOHANG: c_int = 1;
const WUNTRACED: c_int = 2;
/// Also waits for children that were cloned with an unusual exit signal.
const WALL: c_int = 0x4000_0000;
const EVERY_PROCESS: c_int = -1;

#[repr(C)]
struct PollFd {
    fd: c_int,
    events: c_short,
    revents: c_short,
}

unsafe extern "C" {
    fn poll(fds: *mut PollFd, count: c_ulong, millis: c_int) -> c_int;
    safe fn waitpid(pid: c_int, status: &mut c_int, options: c_int) -> c_int;
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn setrlimit(resource: c_int, limits: &[c_ulong; 2]) -> c_int;
    fn dup2(from: c_int, to: c_int) -> c_int;
}

/// Waits until some of `fds` can be read or are closed, and returns those.
pub fn readable(fds: impl Iterator<Item = RawFd>, timeout: Duration) -> Vec<RawFd> {
    let mut fds: Vec<_> = fds.map(|fd| PollFd { fd, events: POLLIN, revents: 0 }).collect();
    // SAFETY: the pointer and the count describe `fds`.
    unsafe { poll(fds.as_mut_ptr(), fds.len() as c_ulong, timeout.as_millis() as c_int) };
    fds.iter().filter(|it| it.revents != 0).map(|it| it.fd).collect()
}

/// Reaps the processes that have ended, orphans included, up to `child` if it is among them.
pub fn reap(child: u32, or_stopped: bool) -> Option<ExitStatus> {
    let (mut status, options) = (0, WNOHANG | WALL | if or_stopped { WUNTRACED } else { 0 });
    loop {
        match waitpid(EVERY_PROCESS, &mut status, options) {
            pid if pid <= 0 => return None,
            pid if pid as u32 == child => return Some(ExitStatus::from_raw(status)),
            _ => {}
        }
    }
}

/// The engine could do this, but Podman drops its own settings for all limits when it is given one.
pub fn forbid_core_files() {
    setrlimit(RLIMIT_CORE, &[0, 0]);
}

pub fn resume(child: u32) {
    kill(child as c_int, SIGCONT);
}

/// Returns once the guest is the only process left.
pub fn kill_everything() {
    kill(EVERY_PROCESS, SIGKILL);
    while waitpid(EVERY_PROCESS, &mut 0, WALL) > 0 {}
}

/// Gives the command `report` as descriptor 3.
pub fn pass_report(command: &mut Command, report: RawFd) {
    // SAFETY: `dup2` is async-signal-safe. Descriptor 3 is the guest's copy of its stream, which is
    // closed on exec anyway.
    unsafe {
        command.pre_exec(move || if dup2(report, 3) < 0 { Err(io::Error::last_os_error()) } else { Ok(()) });
    }
}

/// Starts the command as the one that the kernel kills first when the sandbox runs out of memory.
pub fn spawn_expendable(command: &mut Command) -> io::Result<u32> {
    // A child inherits the score. Setting it afterwards would miss what the child has started by then.
    const SCORE: &str = "/proc/self/oom_score_adj";
    let ours = fs::read(SCORE).unwrap_or_default();
    let _ = fs::write(SCORE, "1000");
    let child = command.spawn();
    let _ = fs::write(SCORE, ours);
    child.map(|child| child.id())
}
