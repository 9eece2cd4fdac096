//! Carries the connections to one loopback port over the host's stream. No socket can hold the guest up.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, RawFd};

use crate::protocol::{Bytes, RELAY_PORT, Reply};
use crate::stream::Stream;

/// More wait in the listener's backlog.
const MOST_CONNECTIONS: usize = 128;

#[derive(Default)]
pub struct Relay {
    listener: Option<TcpListener>,
    connections: BTreeMap<u64, Connection>,
    opened: u64,
}

struct Connection {
    socket: TcpStream,
    unsent: VecDeque<u8>,
    /// The host has closed its end.
    closing: bool,
}

impl Relay {
    pub fn listen() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, RELAY_PORT))?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener: Some(listener), ..Self::default() })
    }

    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        let listener = self.listener.iter().filter(|_| self.connections.len() < MOST_CONNECTIONS);
        listener.map(AsRawFd::as_raw_fd).chain(self.connections.values().map(|it| it.socket.as_raw_fd()))
    }

    pub fn has_unsent(&self) -> bool {
        self.connections.values().any(|connection| !connection.unsent.is_empty())
    }

    /// Queues bytes from the host. None at all close the connection.
    pub fn deliver(&mut self, id: u64, bytes: Vec<u8>) {
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.closing |= bytes.is_empty();
            connection.unsent.extend(bytes);
        }
    }

    pub fn pump(&mut self, ready: &[RawFd], host: &mut Stream) {
        let listener = self.listener.as_ref().filter(|listener| ready.contains(&listener.as_raw_fd()));
        if let Some(Ok((socket, _))) = listener.map(TcpListener::accept)
            && socket.set_nonblocking(true).and(socket.set_nodelay(true)).is_ok()
        {
            self.opened += 1;
            self.connections.insert(self.opened, Connection { socket, unsent: VecDeque::new(), closing: false });
            host.send(&Reply::Connected { id: self.opened });
        }
        self.connections.retain(|&id, connection| {
            let is_readable = ready.contains(&connection.socket.as_raw_fd());
            let is_open = connection.flush() && (!is_readable || connection.forward(id, host));
            if !is_open {
                host.send(&Reply::Relayed { id, bytes: Bytes::default() });
            }
            is_open
        });
    }
}

/// Both return whether the connection is still open.
impl Connection {
    fn flush(&mut self) -> bool {
        while !self.unsent.is_empty() {
            match self.socket.write(self.unsent.as_slices().0) {
                Ok(written) => drop(self.unsent.drain(..written)),
                Err(error) => return error.kind() == ErrorKind::WouldBlock,
            }
        }
        !self.closing
    }

    fn forward(&mut self, id: u64, host: &mut Stream) -> bool {
        let mut buffer = [0; 64 << 10];
        match self.socket.read(&mut buffer) {
            Ok(0) => false,
            Ok(length) => {
                host.send(&Reply::Relayed { id, bytes: Bytes(buffer[..length].to_vec()) });
                true
            }
            Err(error) => error.kind() == ErrorKind::WouldBlock,
        }
    }
}
