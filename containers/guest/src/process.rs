//! Runs one command to its end, and leaves none of its processes alive.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::fchown;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::time::{Duration, Instant};

use crate::protocol::{Bytes, Exit, Process, ROOT, Reply, USER};
use crate::stream::Stream;
use crate::sys;

/// How much is kept of the start of an output, and as much again of its end.
const OUTPUT_HALF: usize = 8 << 20;
const REPORT_HALF: usize = 32 << 20;
/// A longer gap between two looks at the clock means that the machine slept. It counts as this much.
const LONGEST_TICK: Duration = Duration::from_secs(1);

pub fn run(process: &Process, host: &mut Stream) -> io::Result<Reply> {
    let (stdout, stdout_end) = Capture::new(OUTPUT_HALF)?;
    let (stderr, stderr_end) = Capture::new(OUTPUT_HALF)?;
    let (report, report_end) = Capture::new(REPORT_HALF)?;
    let mut captures = [stdout, stderr, report];

    let (program, arguments) = process.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments).envs(process.env.iter().cloned()).current_dir(&process.folder);
    command.uid(USER).gid(USER).process_group(0);
    command.stdin(unnamed_file(&process.stdin.0)?).stdout(stdout_end).stderr(stderr_end);
    sys::pass_report(&mut command, report_end.as_raw_fd());
    let spawned = sys::spawn_expendable(&mut command);
    drop((command, report_end));

    let (exit, elapsed) = match spawned {
        Ok(child) => watch(child, process, &mut captures, host),
        Err(error) => (Exit::NotStarted { cause: format!("{program}: {error}") }, Duration::ZERO),
    };
    sys::kill_everything();
    let [stdout, stderr, report] = captures.map(Capture::finish);
    Ok(Reply::Finished { exit, millis: elapsed.as_millis() as u64, stdout, stderr, report })
}

fn watch(child: u32, process: &Process, captures: &mut [Capture; 3], host: &mut Stream) -> (Exit, Duration) {
    let (mut elapsed, mut last_report, mut last_look) = (Duration::ZERO, Duration::ZERO, Instant::now());
    loop {
        // Closed outputs nearly always mean that the command is about to be reaped.
        let closing = captures[..2].iter().all(|capture| !capture.open);
        let open = captures.iter().filter(|capture| capture.open).map(|capture| capture.pipe.as_raw_fd());
        let ready = sys::readable(open.chain([host.input()]), Duration::from_millis(if closing { 1 } else { 20 }));
        elapsed += std::mem::replace(&mut last_look, Instant::now()).elapsed().min(LONGEST_TICK);

        if ready.contains(&host.input()) {
            // The host sends nothing while a command runs, so this finds the stream closed.
            host.receive();
        }
        if ready.contains(&captures[2].pipe.as_raw_fd()) {
            last_report = elapsed;
        }
        captures.iter_mut().filter(|capture| ready.contains(&capture.pipe.as_raw_fd())).for_each(Capture::read);

        if let Some(status) = sys::reap(child) {
            let exit = match status.signal() {
                Some(signal) => Exit::Signal { signal: signal as u64 },
                None => Exit::Code { code: status.code().unwrap_or_default() as u64 },
            };
            return (exit, elapsed);
        }
        if elapsed >= Duration::from_millis(process.deadline_millis)
            || elapsed - last_report >= Duration::from_millis(process.silence_millis)
        {
            return (Exit::TimedOut, elapsed);
        }
    }
}

/// A file rather than a pipe, so that a command which never reads it holds nothing up.
fn unnamed_file(content: &[u8]) -> io::Result<File> {
    let path = format!("{ROOT}/.stdin");
    fs::write(&path, content)?;
    let file = File::open(&path)?;
    fs::remove_file(path).map(|()| file)
}

/// The start and the end of what a command wrote to one pipe.
struct Capture {
    pipe: PipeReader,
    open: bool,
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Capture {
    fn new(half: usize) -> io::Result<(Self, PipeWriter)> {
        let (pipe, end) = io::pipe()?;
        // Opening /dev/stdout checks who owns the pipe.
        fchown(&end, Some(USER), Some(USER))?;
        Ok((Self { pipe, open: true, half, head: Vec::new(), tail: VecDeque::new(), left_out: 0 }, end))
    }

    fn read(&mut self) {
        let mut buffer = [0; 64 << 10];
        let length = self.pipe.read(&mut buffer).unwrap_or(0);
        self.open = length > 0;
        let (head, tail) = buffer[..length].split_at(length.min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.left_out += self.tail.drain(..self.tail.len().saturating_sub(self.half)).len();
    }

    fn finish(mut self) -> Bytes {
        // A dead command can leave the pipe open, by parking it in a socket.
        while self.open && !sys::readable([self.pipe.as_raw_fd()].into_iter(), Duration::ZERO).is_empty() {
            self.read();
        }
        if self.left_out > 0 {
            self.head.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        self.head.extend(self.tail);
        Bytes(self.head)
    }
}
