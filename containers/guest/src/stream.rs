//! The guest's end of the stream. If that breaks, the host is gone and there is nothing left to do.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use crate::protocol::{MAX_FRAME, Reply, Request, Wire};

pub struct Stream {
    input: BufReader<File>,
    output: File,
}

impl Stream {
    pub fn new() -> Self {
        Self::from(own(io::stdin()))
    }

    pub fn from(input: OwnedFd) -> Self {
        Self { input: BufReader::with_capacity(64 << 10, input.into()), output: own(io::stdout()).into() }
    }

    pub fn receive(&mut self) -> Request {
        let mut length = [0; 4];
        or_exit(self.input.read_exact(&mut length).ok());
        let mut frame = vec![0; (u32::from_be_bytes(length) as usize).min(MAX_FRAME)];
        or_exit(self.input.read_exact(&mut frame).ok());
        or_exit(Request::take(&mut frame.as_slice()))
    }

    /// At least one request, and all that the buffer holds.
    pub fn receive_all(&mut self) -> Vec<Request> {
        let mut requests = vec![self.receive()];
        while self.has_buffered() {
            requests.push(self.receive());
        }
        requests
    }

    /// Polling the descriptor does not show this.
    pub fn has_buffered(&self) -> bool {
        !self.input.buffer().is_empty()
    }

    pub fn send(&mut self, reply: &Reply) {
        or_exit(self.output.write_all(&reply.frame()).ok());
    }

    pub fn input(&self) -> RawFd {
        self.input.get_ref().as_raw_fd()
    }
}

fn own(stream: impl AsFd) -> OwnedFd {
    or_exit(stream.as_fd().try_clone_to_owned().ok())
}

fn or_exit<T>(value: Option<T>) -> T {
    value.unwrap_or_else(|| std::process::exit(0))
}
