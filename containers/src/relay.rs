//! The host's end of a sandbox's one way out.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedSender};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::container::Reader;
use crate::protocol::{Bytes, Reply, Request, Wire};
use crate::stream::read_reply;

const BUFFER: usize = 256 << 10;
/// A connection whose server reads nothing for this long is closed, since it holds up all the others.
const LONGEST_BLOCK: Duration = Duration::from_secs(2);

/// Serves a command's connections to [`crate::RELAY_PORT`].
pub struct Relay {
    pub connections: UnboundedSender<DuplexStream>,
    /// Ends the command as if its time were up.
    pub stop: CancellationToken,
}

impl Relay {
    /// Returns the first reply that is not the relay's.
    pub(crate) async fn serve(
        &self,
        reader: &mut Reader,
        writer: impl AsyncWrite + Unpin,
    ) -> io::Result<Option<Reply>> {
        let (outbox, queued) = mpsc::channel(256);
        // The writer runs to its end, so that it never leaves half a frame.
        Ok(tokio::try_join!(self.read(reader, outbox), self.write(writer, queued))?.0)
    }

    async fn read(&self, reader: &mut Reader, outbox: Sender<Request>) -> io::Result<Option<Reply>> {
        let (mut open, mut pumps) = (HashMap::<u64, WriteHalf<DuplexStream>>::new(), JoinSet::new());
        loop {
            match read_reply(reader).await? {
                Some(Reply::Connected { id }) => {
                    let (ours, theirs) = tokio::io::duplex(BUFFER);
                    let (answers, requests) = tokio::io::split(ours);
                    let _ = self.connections.send(theirs);
                    open.insert(id, requests);
                    pumps.spawn(pump(id, answers, outbox.clone()));
                    while pumps.try_join_next().is_some() {}
                }
                Some(Reply::Relayed { id, bytes: Bytes(bytes) }) => {
                    let Some(server) = open.get_mut(&id) else { continue };
                    let written = tokio::time::timeout(LONGEST_BLOCK, server.write_all(&bytes)).await;
                    if bytes.is_empty() || !matches!(written, Ok(Ok(()))) {
                        let _ = server.shutdown().await;
                        open.remove(&id);
                    }
                }
                other => return Ok(other),
            }
        }
    }

    async fn write(&self, mut writer: impl AsyncWrite + Unpin, mut queued: Receiver<Request>) -> io::Result<()> {
        let mut stopped = false;
        loop {
            if queued.is_empty() {
                writer.flush().await?;
            }
            let request = tokio::select! {
                () = self.stop.cancelled(), if !stopped => Request::Stop,
                request = queued.recv() => match request {
                    Some(request) => request,
                    None => return Ok(()),
                },
            };
            stopped |= matches!(request, Request::Stop);
            writer.write_all(&request.frame()).await?;
        }
    }
}

async fn pump(id: u64, mut answers: ReadHalf<DuplexStream>, outbox: Sender<Request>) {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = answers.read(&mut buffer).await.unwrap_or(0);
        if outbox.send(Request::Relayed { id, bytes: Bytes(buffer[..length].to_vec()) }).await.is_err() || length == 0 {
            return;
        }
    }
}
