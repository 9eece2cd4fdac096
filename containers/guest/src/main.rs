//! PID 1 of a sandbox. It serves the host's requests on stdin and stdout, and exits when the host
//! goes away, which ends the container.
//!
//! It is root and its commands are not, so they can neither signal it, trace it nor open its stream.
//! It has one thread, so it keeps working when a command has used up the sandbox's processes.
//!
//! As any other process it is one of two tools: [`confine`] and [`replay`].

mod cache;
mod capture;
mod confine;
mod files;
mod process;
mod protocol;
mod relay;
mod replay;
mod seal;
mod stream;
mod sys;

use std::io;
use std::process::ExitCode;

use files::Files;
use process::Runner;
use protocol::{Reply, Request};
use stream::Stream;

fn main() -> ExitCode {
    sys::forbid_core_files();
    if sys::is_init() {
        attend();
    }
    let outcome = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [tool, arguments @ ..] if tool == "confine" => confine::exec(arguments).map(drop),
        [tool, script] if tool == "replay" => replay::play(script),
        _ => Err(io::Error::other("this program runs only in a retro sandbox")),
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::from(126), |()| ExitCode::SUCCESS)
}

/// It kills every process and empties /tmp, which only a container can bear.
fn attend() -> ! {
    let (mut host, mut files, mut runner) = (Stream::new(), Files::new(), Runner::default());
    loop {
        let request = host.receive();
        match serve(request, &mut files, &mut runner, &mut host) {
            Ok(None) => {}
            Ok(Some(reply)) => host.send(&reply),
            Err(error) => host.send(&Reply::Failed { cause: error.to_string() }),
        }
    }
}

fn serve(request: Request, files: &mut Files, runner: &mut Runner, host: &mut Stream) -> io::Result<Option<Reply>> {
    match request {
        Request::Blob { content } => {
            files.add_blob(content.0);
            return Ok(None);
        }
        Request::Relayed { .. } | Request::Stop => return Ok(None),
        Request::Run { process } => return runner.run(process, host).map(Some),
        Request::Seal { hide, rewrite, links } => seal::seal(&hide, &rewrite, &links)?,
        Request::Lay { name, folders, files: list } => files.lay(name, &folders, list)?,
        Request::Collect { folder, ignore } => files.collect(&folder, &ignore, host)?,
    }
    Ok(Some(Reply::Done))
}

/// Puts the path into an error about it.
fn about(path: impl AsRef<std::path::Path>) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.as_ref().display()))
}
