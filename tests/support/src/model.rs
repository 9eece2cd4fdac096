//! A model provider on loopback that answers from a script.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::wires;

pub const KEY: &str = "key-that-must-stay-on-the-host";

#[derive(Clone)]
pub struct Request {
    pub path: String,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: Value,
}

#[derive(Clone)]
pub enum Reply {
    Says(String),
    /// Has the client run a shell command, with whichever tool it offers for that.
    Runs(String),
    /// Has Codex apply this patch.
    Patches(String),
    /// Calls the tool whose name ends in this.
    Calls(&'static str, Value),
    /// With this status, kind and message.
    Error(u16, &'static str, String),
    /// A 429 with this `Retry-After`.
    Busy(&'static str),
    /// The first half of a reply, and then a closed connection.
    CutOff,
    Silence,
    /// The provider's own web search.
    Searches,
    /// These chunks, each after a pause.
    Chunks(Vec<String>, Duration),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

type Script = dyn Fn(&Request) -> Reply + Send + Sync;

struct State {
    script: Arc<Script>,
    requests: Vec<Request>,
    served: Tokens,
}

pub struct Model {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Model {
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state =
            Arc::new(Mutex::new(State { script: Arc::new(script), requests: Vec::new(), served: Tokens::default() }));
        let model = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: state.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || serve(stream, &state));
            }
        });
        model
    }

    /// Runs `command`, and then says that it is done.
    pub fn running(command: &str) -> Self {
        let command = command.to_owned();
        Self::start(move |request| request.run_once(&command))
    }

    pub fn rescript(&self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.state.lock().unwrap().script = Arc::new(script);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    /// Of all whole replies.
    pub fn served(&self) -> Tokens {
        self.state.lock().unwrap().served
    }

    /// What a user would set to use it.
    pub fn variables(&self) -> [(&'static str, String); 4] {
        [
            ("ANTHROPIC_BASE_URL", self.url.clone()),
            ("OPENAI_BASE_URL", format!("{}/v1", self.url)),
            ("ANTHROPIC_API_KEY", KEY.into()),
            ("OPENAI_API_KEY", KEY.into()),
        ]
    }
}

impl Request {
    /// How many tool calls have been answered.
    pub fn turn(&self) -> usize {
        let text = self.body.to_string();
        [r#""type":"tool_result""#, r#"_call_output""#, r#""role":"tool""#]
            .iter()
            .map(|it| text.matches(it).count())
            .sum()
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.body.to_string().contains(text)
    }

    pub fn run_once(&self, command: &str) -> Reply {
        if self.turn() == 0 { Reply::Runs(command.into()) } else { Reply::Says("Done.".into()) }
    }
}

impl Tokens {
    /// From an attempt's `tokens`, or a report's `tokens_total`.
    pub fn of(tokens: &Value) -> Self {
        let count = |name: &str| tokens[name].as_u64().unwrap_or_else(|| panic!("{tokens} has no {name}"));
        Self {
            input: count("input"),
            output: count("output"),
            cache_read: count("cache_read"),
            cache_write: count("cache_write"),
        }
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let request = read_request(&stream)?;
    let (script, number) = {
        let mut state = state.lock().unwrap();
        state.requests.push(request.clone());
        (state.script.clone(), state.requests.len() as u64)
    };
    let cache_write = if request.path.contains("/messages") { 50 } else { 0 };
    let tokens = Tokens { input: 100 + number % 7, output: 20 + number % 5, cache_read: 1000, cache_write };
    let reply = script(&request);
    let is_stream = request.body["stream"] == true;
    let (status, mut chunks, pause) = match reply.clone() {
        _ if request.path.contains("count_tokens") => {
            (200, vec![json!({"input_tokens": 100}).to_string()], Duration::ZERO)
        }
        Reply::Silence => return stream.read(&mut [0]).map(drop),
        Reply::Error(status, kind, message) => {
            let error = json!({"type": "error", "error": {"type": kind, "code": kind, "message": message}});
            (status, vec![error.to_string()], Duration::ZERO)
        }
        Reply::Busy(_) => (429, vec!["{}".into()], Duration::ZERO),
        Reply::Chunks(chunks, pause) => (200, chunks, pause),
        Reply::CutOff => (200, wires::render(&request, &reply, number, tokens), Duration::ZERO),
        _ => {
            let served = &mut state.lock().unwrap().served;
            (served.input, served.output) = (served.input + tokens.input, served.output + tokens.output);
            (served.cache_read, served.cache_write) =
                (served.cache_read + tokens.cache_read, served.cache_write + cache_write);
            (200, wires::render(&request, &reply, number, tokens), Duration::ZERO)
        }
    };
    match reply {
        Reply::CutOff => chunks.truncate(chunks.len() / 2),
        _ => chunks.push(String::new()),
    }
    let kind = if is_stream && status == 200 { "text/event-stream" } else { "application/json" };
    let retry = match reply {
        Reply::Busy(wait) => format!("retry-after: {wait}\r\n"),
        _ if status == 200 => String::new(),
        _ => "retry-after-ms: 10\r\nretry-after: 0\r\n".into(),
    };
    let head = format!(
        "HTTP/1.1 {status} X\r\ncontent-type: {kind}\r\n{retry}connection: close\r\ntransfer-encoding: chunked\r\n\r\n"
    );
    stream.write_all(head.as_bytes())?;
    chunks.iter().try_for_each(|chunk| {
        thread::sleep(pause);
        stream.write_all(format!("{:x}\r\n{chunk}\r\n", chunk.len()).as_bytes())
    })
}

fn read_request(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).ok_or(io::ErrorKind::UnexpectedEof)?.to_owned();
    let headers = head
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: HashMap<_, _> = headers.collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    Ok(Request { path, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
}
