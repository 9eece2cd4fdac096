//! An install's one way out: an HTTP proxy to the allowed hosts, at the far end of the relay.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use serde::{Deserialize, Serialize};
use tokio::io::{self, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::Relay;

/// Stands for the host's own loopback, for a program that would not send `localhost` to a proxy.
pub const HOST_LOOPBACK: &str = "loopback.retro.internal";
const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", HOST_LOOPBACK];
const LONGEST_HEAD: u64 = 64 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// `host`, `host:port` or `*.domain`. With no port, any port is allowed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AllowedHost {
    name: String,
    port: Option<u16>,
}

impl FromStr for AllowedHost {
    type Err = anyhow::Error;

    /// Takes a URL too, since that is what people have at hand.
    fn from_str(text: &str) -> Result<Self> {
        let unfit = || format!("{text:?} is not a host; write one as example.com, example.com:8443 or *.example.com");
        let uri: Uri = text.trim().parse().ok().with_context(unfit)?;
        let name = uri.host().with_context(unfit)?.trim_end_matches('.').to_ascii_lowercase();
        let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "._-[]:".contains(c));
        ensure!(!name.is_empty() && is_plain(name.strip_prefix("*.").unwrap_or(&name)), unfit());
        ensure!(
            uri.port().is_some() || !uri.authority().is_some_and(|it| it.as_str().contains(&format!("{name}:"))),
            unfit()
        );
        Ok(Self { name, port: uri.port_u16() })
    }
}

impl TryFrom<String> for AllowedHost {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<AllowedHost> for String {
    fn from(host: AllowedHost) -> Self {
        host.to_string()
    }
}

impl fmt::Display for AllowedHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl AllowedHost {
    pub fn admits(&self, name: &str, port: u16) -> bool {
        let is_named = match self.name.strip_prefix('*') {
            Some(domain) => name.ends_with(domain),
            None => self.name == name || [&*self.name, name].iter().all(|it| LOOPBACK_NAMES.contains(it)),
        };
        is_named && self.port.is_none_or(|allowed| allowed == port)
    }
}

/// Where installs may go, and by which way.
#[derive(Clone, Default)]
pub struct Network {
    pub allowed: BTreeSet<AllowedHost>,
    /// The machine's own `http_proxy`, `https_proxy` and `no_proxy`.
    pub upstream: [String; 3],
}

/// What went wrong on the way out.
#[derive(Clone, Debug, Default)]
pub struct Obstacles {
    pub refused: BTreeSet<AllowedHost>,
    pub unreachable: Option<String>,
}

/// Dropping it closes its connections.
pub struct Proxy {
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

struct Shared {
    allowed: BTreeSet<AllowedHost>,
    upstream: Matcher,
    obstacles: Mutex<Obstacles>,
}

impl Proxy {
    pub fn open(network: &Network) -> (Self, Relay) {
        let [http, https, except] = &network.upstream;
        let except = format!("{except},{}", LOOPBACK_NAMES.join(","));
        let upstream = Matcher::builder().http(http).https(https).no(except).build_lossy();
        let shared = Arc::new(Shared { allowed: network.allowed.clone(), upstream, obstacles: Mutex::default() });
        let (connections, mut incoming) = mpsc::unbounded_channel();
        let server = shared.clone();
        let server = tokio::spawn(async move {
            let mut open = JoinSet::new();
            while let Some(client) = incoming.recv().await {
                open.spawn(server.clone().serve(client));
                while open.try_join_next().is_some() {}
            }
        });
        (Self { shared, _server: AbortOnDropHandle::new(server) }, Relay { connections, stop: Default::default() })
    }

    pub fn close(self) -> Obstacles {
        self.shared.obstacles().clone()
    }
}

impl Shared {
    /// A connection carries one request or one tunnel, so it can never turn to another host.
    async fn serve(self: Arc<Self>, client: DuplexStream) -> Result<()> {
        let mut client = BufReader::new(client);
        let request = Request::read(&mut client).await?;
        let (name, port) = (&*request.name, request.port);
        if !self.allowed.iter().any(|host| host.admits(name, port)) {
            let port = Some(port).filter(|port| ![80, 443].contains(port));
            self.obstacles().refused.extend(AllowedHost { name: name.into(), port }.to_string().parse().ok());
            return answer(&mut client, "403 Not on the allowlist").await;
        }
        let opened = tokio::time::timeout(CONNECT_TIMEOUT, self.open(&request)).await;
        let mut server = match opened.unwrap_or_else(|late| Err(late.into())) {
            Ok(server) => server,
            Err(error) => {
                self.obstacles().unreachable = Some(format!("cannot reach {name}:{port}: {error}"));
                return answer(&mut client, "502 Unreachable").await;
            }
        };
        if request.is_tunnel() {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            io::copy_bidirectional_with_sizes(&mut client, &mut server, 64 << 10, 64 << 10).await?;
        } else {
            io::copy(&mut (&mut client).take(request.body_length()), &mut server).await?;
            io::copy(&mut server, &mut client).await?;
        }
        Ok(())
    }

    /// Connects, and sends the request's head if the far end needs it.
    async fn open(&self, request: &Request) -> Result<BufReader<TcpStream>> {
        let Request { name, port, .. } = request;
        let scheme = if request.is_tunnel() { "https" } else { "http" };
        let upstream = self.upstream.intercept(&format!("{scheme}://{name}:{port}").parse()?);
        let (next, next_port) = match upstream.as_ref().map(|it| it.uri()) {
            Some(uri) => (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80)),
            None => (&**name, *port),
        };
        let mut server = BufReader::new(TcpStream::connect((next.trim_matches(['[', ']']), next_port)).await?);
        server.get_ref().set_nodelay(true)?;
        let target = match &upstream {
            Some(_) => request.target.to_string(),
            None if request.is_tunnel() => return Ok(server),
            None => request.target.path_and_query().map_or("/", |it| it.as_str()).to_owned(),
        };
        let key = upstream.as_ref().and_then(|it| it.basic_auth()?.to_str().ok());
        let key = key.map(|key| format!("Proxy-Authorization: {key}\r\n")).unwrap_or_default();
        let close = if request.is_tunnel() { "" } else { "Connection: close\r\n" };
        let Request { method, headers, .. } = request;
        server
            .write_all(format!("{method} {target} HTTP/1.1\r\n{}{key}{close}\r\n", headers.concat()).as_bytes())
            .await?;
        if request.is_tunnel() {
            let status = read_head(&mut server).await?.remove(0);
            ensure!(status.split(' ').nth(1) == Some("200"), "the machine's proxy says {}", status.trim());
        }
        Ok(server)
    }

    fn obstacles(&self) -> std::sync::MutexGuard<'_, Obstacles> {
        self.obstacles.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Request {
    method: String,
    target: Uri,
    name: String,
    port: u16,
    /// Whole lines, less those that are about the connection.
    headers: Vec<String>,
}

impl Request {
    async fn read(client: &mut BufReader<DuplexStream>) -> Result<Self> {
        let mut headers = read_head(client).await?;
        let line = headers.remove(0);
        let [method, target, _] = line.split(' ').collect::<Vec<_>>()[..] else { bail!("not a request") };
        let target: Uri = target.parse()?;
        headers.retain(|line| !["connection:", "proxy-"].iter().any(|it| line.to_ascii_lowercase().starts_with(it)));
        let name = target.host().context("no host")?.trim_end_matches('.').to_ascii_lowercase();
        let name = if name == HOST_LOOPBACK { "localhost".into() } else { name };
        Ok(Self { method: method.into(), name, port: target.port_u16().unwrap_or(80), target, headers })
    }

    fn is_tunnel(&self) -> bool {
        self.method == "CONNECT"
    }

    fn body_length(&self) -> u64 {
        let length = |line: &String| line.to_ascii_lowercase().strip_prefix("content-length:")?.trim().parse().ok();
        self.headers.iter().find_map(length).unwrap_or(0)
    }
}

/// At least one line.
async fn read_head(stream: &mut BufReader<impl AsyncRead + Unpin>) -> Result<Vec<String>> {
    let (mut stream, mut lines) = (stream.take(LONGEST_HEAD), Vec::new());
    loop {
        let mut line = String::new();
        ensure!(stream.read_line(&mut line).await? > 0, "the connection was closed");
        if line.trim().is_empty() && !lines.is_empty() {
            return Ok(lines);
        }
        lines.push(line);
    }
}

async fn answer(client: &mut BufReader<DuplexStream>, status: &str) -> Result<()> {
    Ok(client
        .write_all(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").as_bytes())
        .await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_admits_only_what_it_names() {
        for (entry, name, port, is_admitted) in [
            ("Example.com", "example.com", 8443, true),
            ("https://example.com/simple/", "example.com", 443, true),
            ("example.com", "files.example.com", 443, false),
            ("*.example.com", "files.example.com", 443, true),
            ("*.example.com", "notexample.com", 443, false),
            ("127.0.0.1:8000", "localhost", 8000, true),
            ("127.0.0.1:8000", "127.0.0.1", 8001, false),
        ] {
            assert_eq!(entry.parse::<AllowedHost>().unwrap().admits(name, port), is_admitted, "{entry} {name}");
        }
        for entry in ["", "*", "a b", "/simple", "example.com:http"] {
            assert!(entry.parse::<AllowedHost>().is_err(), "{entry}");
        }
    }
}
