//! Runs one command to its end, and leaves none of its processes running.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use crate::capture::Capture;
use crate::protocol::{Bytes, Exit, Process, ROOT, Reply, Request};
use crate::relay::Relay;
use crate::stream::Stream;
use crate::sys;

/// How much is kept of the start of an output, and as much again of its end.
const OUTPUT_HALF: usize = 8 << 20;
const REPORT_HALF: usize = 32 << 20;
/// A longer gap between two looks at the clock means that the machine slept. It counts as this much.
const LONGEST_TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Runner {
    /// A resident command that has stopped itself, with the request that started it.
    paused: Option<(Process, Running)>,
}

struct Running {
    child: u32,
    /// A file rather than a pipe, so that a command which never reads it holds nothing up.
    stdin: File,
    /// Stdout, stderr and the report.
    captures: [Capture; 3],
}

#[derive(Default)]
struct Clock {
    elapsed: Duration,
    /// Since the report was last written to.
    silence: Duration,
    longest_silence: Duration,
}

impl Clock {
    fn advance(&mut self, tick: Duration) {
        self.elapsed += tick;
        self.silence += tick;
        self.longest_silence = self.longest_silence.max(self.silence);
    }
}

impl Runner {
    pub fn run(&mut self, process: Process, host: &mut Stream) -> io::Result<Reply> {
        let relay = if process.relayed { Relay::listen()? } else { Relay::default() };
        let is_same =
            |(earlier, _): &(Process, Running)| (&earlier.argv, &earlier.env) == (&process.argv, &process.env);
        let mut running = match self.paused.take().filter(is_same) {
            Some((_, running)) => running.resume(&process)?,
            None => match Running::start(&process)? {
                Ok(running) => running,
                Err(cause) => {
                    return Ok(finished(Exit::NotStarted { cause }, Clock::default(), Default::default()));
                }
            },
        };
        let mut clock = Clock::default();
        let status = running.watch(&process, &mut clock, relay, host);
        let has_paused = status.is_some_and(|status| status.stopped_signal().is_some());
        if !has_paused {
            sys::kill_everything();
        }
        let exit = match status.map(|status| (status.signal(), status.code())) {
            None => Exit::TimedOut,
            Some((Some(signal), _)) => Exit::Signal { signal: signal as u64 },
            Some((None, code)) => Exit::Code { code: code.unwrap_or_default() as u64 },
        };
        let outputs = running.captures.each_mut().map(Capture::take);
        self.paused = has_paused.then_some((process, running));
        Ok(finished(exit, clock, outputs))
    }
}

fn finished(exit: Exit, clock: Clock, [stdout, stderr, report]: [Bytes; 3]) -> Reply {
    let [millis, longest_silence_millis] = [clock.elapsed, clock.longest_silence].map(|it| it.as_millis() as u64);
    Reply::Finished { exit, millis, longest_silence_millis, stdout, stderr, report }
}

impl Running {
    fn start(process: &Process) -> io::Result<Result<Self, String>> {
        sys::kill_everything();
        let (stdout, stdout_end) = Capture::new(OUTPUT_HALF)?;
        let (stderr, stderr_end) = Capture::new(OUTPUT_HALF)?;
        let (report, report_end) = Capture::new(REPORT_HALF)?;
        let path = format!("{}/.stdin", if sys::is_init() { ROOT } else { "/tmp" });
        fs::write(&path, &process.stdin.0)?;
        let stdin = File::options().read(true).write(true).open(&path)?;
        fs::remove_file(path)?;

        let (program, arguments) = process.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        command.args(arguments).envs(process.env.iter().cloned()).current_dir(&process.folder);
        if let Some(user) = sys::user().map(|user| if process.as_root { 0 } else { user }) {
            command.uid(user).gid(user);
        }
        command.process_group(0);
        let stdout_end = if process.reports_on_stdout { report_end.try_clone()? } else { stdout_end };
        command.stdin(stdin.try_clone()?).stdout(stdout_end).stderr(stderr_end);
        sys::pass_report(&mut command, report_end.as_raw_fd());
        let child = sys::spawn_expendable(&mut command).map_err(|error| format!("{program}: {error}"));
        Ok(child.map(|child| Self { child, stdin, captures: [stdout, stderr, report] }))
    }

    fn resume(self, process: &Process) -> io::Result<Self> {
        self.stdin.set_len(0)?;
        self.stdin.write_all_at(&process.stdin.0, 0)?;
        sys::resume(self.child);
        Ok(self)
    }

    /// The status is `None` if the time ran out, or the host said to stop.
    fn watch(
        &mut self,
        process: &Process,
        clock: &mut Clock,
        mut relay: Relay,
        host: &mut Stream,
    ) -> Option<ExitStatus> {
        let mut last_look = Instant::now();
        loop {
            // A command mostly ends just after it closes its outputs or reports.
            let is_ending = self.captures[..2].iter().all(|capture| capture.descriptor().is_none())
                || clock.silence < Duration::from_millis(30);
            let open =
                self.captures.iter().filter_map(Capture::descriptor).chain(relay.descriptors()).chain([host.input()]);
            let ready =
                sys::readable(open, Duration::from_millis(if is_ending || relay.has_unsent() { 1 } else { 20 }));
            clock.advance(std::mem::replace(&mut last_look, Instant::now()).elapsed().min(LONGEST_TICK));

            if ready.contains(&host.input()) || host.has_buffered() {
                for request in host.receive_all() {
                    match request {
                        Request::Relayed { id, bytes } => relay.deliver(id, bytes.0),
                        _ => return None,
                    }
                }
            }
            relay.pump(&ready, host);
            let is_ready = |capture: &Capture| capture.descriptor().is_some_and(|it| ready.contains(&it));
            if is_ready(&self.captures[2]) {
                clock.silence = Duration::ZERO;
            }
            self.captures.iter_mut().filter(|capture| is_ready(capture)).for_each(Capture::read);

            let status = sys::reap(self.child, process.resident);
            if status.is_some()
                || clock.elapsed >= Duration::from_millis(process.deadline_millis)
                || clock.silence >= Duration::from_millis(process.silence_millis)
            {
                return status;
            }
        }
    }
}
