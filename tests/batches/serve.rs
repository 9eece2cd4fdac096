//! `retro serve`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

use retro_test_support::*;
use serde_json::{Value, json};

use crate::retros::{STEPS, narrated_by, submits};

struct Server {
    child: Child,
    address: String,
}

impl Server {
    fn start(world: &World) -> Self {
        let (mut child, mut line) = (world.start("serve --port 0 --json"), String::new());
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = text(&serde_json::from_str::<Value>(&line).unwrap()["url"]).replace("http://", "");
        Self { child, address }
    }

    fn send(&self, path: &str, headers: &str) -> TcpStream {
        let host = if headers.contains("Host") { String::new() } else { format!("Host: {}\r\n", self.address) };
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "GET /api/v1/{path} HTTP/1.0\r\n{host}{headers}\r\n\r\n").unwrap();
        stream
    }

    fn get(&self, path: &str, headers: &str) -> (u16, Value) {
        let answer = std::io::read_to_string(self.send(path, headers)).unwrap();
        (answer[9..12].parse().unwrap(), serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

#[test]
fn retros_are_listed_filtered_and_paged() {
    let (world, _model) = narrated_by(|_| submits(json!([{"kind": "retry", "description": "Once"}])));
    let server = Server::start(&world);
    assert_eq!(server.get("retros", ""), (200, json!({"data": [], "meta": {"has_more": false}})));
    world.batch(STEPS).ok();
    ["jobs run night.toml --no-retro", "sync"].iter().for_each(|line| drop(world.retro(line).ok()));
    let ids = |query: &str| {
        let page = server.get(&format!("retros?{query}"), "").1;
        json!([Vec::from_iter(list(&page["data"]).iter().map(|it| &it["run"]["id"])), page["meta"]["has_more"]])
    };
    assert_eq!(ids("workflow=night"), json!([["2", "1"], false]));
    assert_eq!(ids("page%5Blimit%5D=1&page[offset]=1"), json!([["2"], true]));
    let item = server.get("retros?smoothness=bumpy", "").1["data"].take();
    assert_eq!(
        (list(&item).len(), &item[0]["friction_point_count"], &item[0]["workflow"]["slug"]),
        (1, &json!(1), &json!("night"))
    );
    assert_eq!(server.get("runs/1/retro", "").1, world.retro("jobs retro 1 --json").json());
    assert_eq!(server.get("runs", "").1["data"][0], world.last_run());
    for (path, status) in
        [("runs/9/retro", 404), ("runs/x", 404), ("retros?page[limit]=101", 400), ("retros?smoothness=x", 400)]
    {
        assert_eq!(server.get(path, "").1["errors"][0]["status"], status.to_string());
    }
}

#[test]
fn a_live_run_has_no_retro_yet_and_streams_its_events_to_its_end() {
    let world = World::empty();
    let (server, batch) = (Server::start(&world), world.start_waiting(""));
    assert_eq!(server.get("runs/1/retro", ""), (200, Value::Null));
    let (mut events, mut rest) = (BufReader::new(server.send("runs/1/events", "")), String::new());
    events.by_ref().lines().find(|line| line.as_ref().unwrap().contains(r#""type":"started""#)).unwrap().unwrap();
    world.write("go", "");
    events.read_to_string(&mut rest).unwrap();
    assert_has(rest.split_once(r#""type":"finished""#).unwrap().1, "event: end");
    Ran::of(batch).ok();
    assert!(!std::io::read_to_string(server.send("runs/1/events", "Last-Event-ID: 3")).unwrap().contains("started"));
}

#[test]
fn foreign_hosts_and_origins_are_refused_and_another_address_needs_a_token() {
    let world = World::empty();
    let server = Server::start(&world);
    let own = format!("Origin: http://{}", server.address);
    for (headers, status) in [
        ("Host: localhost.example.com", 403),
        ("Origin: http://example.com", 403),
        ("Origin: http://127.0.0.1:1", 403),
        ("Origin: null", 403),
        ("Host: localhost", 200),
        (&own, 200),
    ] {
        assert_eq!(server.get("runs", headers).0, status, "{headers}");
    }
    world.retro("serve --host 0.0.0.0 --port 0").fails("needs a token", "RETRO_SERVE_TOKEN");
    world.set("RETRO_SERVE_TOKEN", KEY);
    let (server, bearer) = (Server::start(&world), format!("Authorization: Bearer {KEY}"));
    assert_eq!(
        ["", "Authorization: Bearer guess", &bearer].map(|headers| server.get("runs", headers).0),
        [401, 401, 200]
    );
}
