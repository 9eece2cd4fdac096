//! The package registry of `registry.py`.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Child;

use crate::{World, wait_for};

pub struct Registry {
    /// `127.0.0.1:PORT`.
    pub host: String,
    server: Child,
    log: PathBuf,
}

impl Registry {
    pub fn start(world: &World, password: Option<&str>) -> Self {
        let log = world.path(&format!("registry-{}.log", password.unwrap_or_default().len()));
        let mut python = world.command("python3");
        let server =
            python.args(["-c", include_str!("registry.py")]).args(password).stdout(File::create(&log).unwrap());
        let server = server.spawn().expect("the registry needs python3");
        let port = wait_for(|| Some(world.read(&log).split_once('\n')?.0.to_owned()));
        Self { host: format!("127.0.0.1:{port}"), server, log }
    }

    pub fn requests(&self) -> Vec<String> {
        std::fs::read_to_string(&self.log).unwrap().lines().skip(1).map(str::to_owned).collect()
    }

    pub fn get(&self, path: &str) -> String {
        let (mut stream, mut reply) = (TcpStream::connect(&self.host).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut reply)).unwrap();
        reply.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    /// The flag that lets installs reach it.
    pub fn allowed(&self) -> String {
        format!("--build-network-allowlist {}", self.host)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
