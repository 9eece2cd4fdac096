//! Stands between `retro` and the real engine, and answers some requests itself.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;

use crate::ENDPOINT;

/// Takes a method and a path. `None` leaves the request to the engine.
type Script = dyn Fn(&str, &str) -> Option<(u16, Value)> + Send + Sync;

pub struct FakeEngine {
    /// `tcp://…`, as for a remote engine.
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
    /// `None` while it is away.
    clients: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl FakeEngine {
    pub fn start(script: impl Fn(&str, &str) -> Option<(u16, Value)> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, clients) =
            (format!("tcp://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(Some(Vec::new()))));
        let engine = Self { url, requests: Arc::default(), clients: clients.clone() };
        let (script, requests): (Arc<Script>, _) = (Arc::new(script), engine.requests.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Some(clients) = &mut *clients.lock().unwrap() {
                    clients.push(client.try_clone().unwrap());
                    let (script, requests) = (script.clone(), requests.clone());
                    thread::spawn(move || (serve(&client, &*script, &requests), client.shutdown(Shutdown::Both)));
                }
            }
        });
        engine
    }

    /// While it is away, every connection is cut.
    pub fn set_away(&self, is_away: bool) {
        let clients = std::mem::replace(&mut *self.clients.lock().unwrap(), (!is_away).then(Vec::new));
        clients.iter().flatten().for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }

    /// Each as its method and path.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

/// One request for each connection, so that the script sees them all.
fn serve(mut client: &TcpStream, script: &Script, requests: &Mutex<Vec<String>>) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(client.try_clone()?), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let [method, path, ..] = head.split(' ').collect::<Vec<_>>()[..] else { return Ok(()) };
    requests.lock().unwrap().push(format!("{method} {path}"));
    if let Some((status, body)) = script(method, path) {
        let body = body.to_string();
        write!(
            client,
            "HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )?;
        return client.shutdown(Shutdown::Write).and_then(|()| reader.read_to_end(&mut Vec::new())).map(drop);
    }
    let mut engine = UnixStream::connect(ENDPOINT.strip_prefix("unix://").expect("this test needs a local engine"))?;
    let close = if head.to_lowercase().contains("upgrade") { "" } else { "Connection: close\r\n" };
    write!(engine, "{}\r\n{close}\r\n", head.trim_end())?;
    let mut forward = engine.try_clone()?;
    thread::spawn(move || io::copy(&mut reader, &mut forward).and_then(|_| forward.shutdown(Shutdown::Write)));
    io::copy(&mut engine, &mut client).and_then(|_| client.shutdown(Shutdown::Both))
}
