//! The start and the end of what a command writes to one pipe.

use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::mem::take;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::fchown;
use std::time::Duration;

use crate::protocol::Bytes;
use crate::sys;

pub struct Capture {
    /// `None` once it is closed.
    pipe: Option<PipeReader>,
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Capture {
    pub fn new(half: usize) -> io::Result<(Self, PipeWriter)> {
        let (pipe, end) = io::pipe()?;
        // Opening /dev/stdout checks who owns the pipe.
        fchown(&end, sys::user(), sys::user())?;
        Ok((Self { pipe: Some(pipe), half, head: Vec::new(), tail: VecDeque::new(), left_out: 0 }, end))
    }

    pub fn descriptor(&self) -> Option<RawFd> {
        self.pipe.as_ref().map(AsRawFd::as_raw_fd)
    }

    /// Blocks unless the pipe is ready.
    pub fn read(&mut self) {
        let mut buffer = [0; 64 << 10];
        let length = self.pipe.as_mut().and_then(|pipe| pipe.read(&mut buffer).ok()).unwrap_or(0);
        self.pipe.take_if(|_| length == 0);
        let (head, tail) = buffer[..length].split_at(length.min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.left_out += self.tail.drain(..self.tail.len().saturating_sub(self.half)).len();
    }

    /// What was written since the last call. The pipe may be open still, so this does not wait for its end.
    pub fn take(&mut self) -> Bytes {
        // No pipe holds more than this many buffers.
        for _ in 0..32 {
            if !sys::readable(self.descriptor().into_iter(), Duration::ZERO).is_empty() {
                self.read();
            }
        }
        let mut text = take(&mut self.head);
        if self.left_out > 0 {
            text.extend(format!("\n[{} bytes left out]\n", take(&mut self.left_out)).bytes());
        }
        text.extend(take(&mut self.tail));
        Bytes(text)
    }
}
