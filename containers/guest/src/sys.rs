//! The few system calls that the standard library lacks.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_long, c_short, c_ulong};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use crate::protocol::USER;

const POLLIN: c_short = 1;
const RLIMIT_CORE: c_int = 4;
const SIGKILL: c_int = 9;
const SIGCONT: c_int = 18;
const WNOHANG: c_int = 1;
const WUNTRACED: c_int = 2;
/// Also waits for children that were cloned with an unusual exit signal.
const WALL: c_int = 0x4000_0000;
const EVERY_PROCESS: c_int = -1;
const PR_SET_CHILD_SUBREAPER: c_int = 36;
const PR_SET_NO_NEW_PRIVS: c_int = 38;
const LANDLOCK_CREATE_RULESET: c_long = 444;
const LANDLOCK_ADD_RULE: c_long = 445;
const LANDLOCK_RESTRICT_SELF: c_long = 446;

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
    fn prctl(option: c_int, ...) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
}

pub fn is_init() -> bool {
    std::process::id() == 1
}

/// Whom commands run as. `None` where the guest is not root, and they stay its own.
pub fn user() -> Option<u32> {
    is_init().then_some(USER)
}

pub fn adopt_orphans() {
    switch_on(PR_SET_CHILD_SUBREAPER);
}

fn switch_on(option: c_int) {
    // SAFETY: these options take numbers only.
    unsafe { prctl(option, 1_usize, 0_usize, 0_usize, 0_usize) };
}

/// Landlock's. It lasts as long as the process.
pub struct Ruleset(c_long);

impl Ruleset {
    pub fn denying(access: u64) -> io::Result<Self> {
        const SIGNALS: u64 = 2;
        // SAFETY: with this flag it only returns the version.
        let version = unsafe { syscall(LANDLOCK_CREATE_RULESET, 0_usize, 0_usize, 1_usize) };
        if version < 3 {
            return Err(io::Error::other("the engine's kernel lacks Landlock, version 3 or later (Linux 6.2)"));
        }
        let handled = [access, 0, if version >= 6 { SIGNALS } else { 0 }];
        // SAFETY: the pointer and the size describe `handled`.
        checked(unsafe { syscall(LANDLOCK_CREATE_RULESET, handled.as_ptr(), size_of_val(&handled), 0_usize) }).map(Self)
    }

    pub fn allow(&self, beneath: &File, access: u64) -> io::Result<()> {
        let rule = [&access.to_ne_bytes()[..], &beneath.as_raw_fd().to_ne_bytes()].concat();
        // SAFETY: `rule` is laid out as the packed struct that this kind of rule takes.
        checked(unsafe { syscall(LANDLOCK_ADD_RULE, self.0, 1_usize, rule.as_ptr(), 0_usize) }).map(drop)
    }

    pub fn enforce(self) -> io::Result<()> {
        switch_on(PR_SET_NO_NEW_PRIVS);
        // SAFETY: it takes numbers only.
        checked(unsafe { syscall(LANDLOCK_RESTRICT_SELF, self.0, 0_usize) }).map(drop)
    }
}

fn checked(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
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

/// Returns once nothing is left that the guest has started.
pub fn kill_everything() {
    loop {
        let doomed = if is_init() { vec![EVERY_PROCESS] } else { children() };
        doomed.into_iter().for_each(|pid| _ = kill(pid, SIGKILL));
        if waitpid(EVERY_PROCESS, &mut 0, WALL) <= 0 {
            return;
        }
    }
}

fn children() -> Vec<c_int> {
    let ours = format!("\nPPid:\t{}\n", std::process::id());
    let pids = fs::read_dir("/proc").into_iter().flatten().filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|pid| {
        fs::read(format!("/proc/{pid}/status")).is_ok_and(|it| String::from_utf8_lossy(&it).contains(&ours))
    })
    .collect()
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
