//! `guest replay FILE`: does the requests in a file, in a sandbox that someone else has made, as any user.
//!
//! Its output passes through programs that expect text, so each reply is a line of hex.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use crate::process::Runner;
use crate::protocol::{BEGUN, File, Request, SEED, Wire};
use crate::stream::Stream;
use crate::{about, cache, files, sys};

pub fn play(script: &str) -> io::Result<()> {
    // Nothing ever comes from the host.
    let (silence, _open) = io::pipe()?;
    let mut host = Stream::from(silence.into());
    sys::adopt_orphans();
    let (mut blobs, mut runner, started) = (Vec::new(), Runner::default(), SystemTime::now());
    let requests = Vec::<Request>::take(&mut &*fs::read(script).map_err(about(script))?);
    for request in requests.ok_or(io::ErrorKind::InvalidData)? {
        match request {
            Request::Blob { content } => blobs.push(content.0),
            Request::Lay { folders, files, .. } => lay(&folders, files, &blobs, started)?,
            Request::Run { process } => {
                writeln!(io::stdout(), "{BEGUN}")?;
                let reply = runner.run(process, &mut host)?.frame();
                let digits = reply[4..].iter().flat_map(|byte| [byte >> 4, byte & 15]);
                let line = Vec::from_iter(digits.map(|digit| b"0123456789abcdef"[usize::from(digit)]).chain(*b"\n"));
                io::stdout().write_all(&line)?;
            }
            _ => return Err(io::ErrorKind::Unsupported.into()),
        }
    }
    Ok(())
}

/// The build cache lies beside the first folder, and lasts.
fn lay(folders: &[String], files: Vec<File>, blobs: &[Vec<u8>], time: SystemTime) -> io::Result<()> {
    for folder in folders {
        let _ = fs::remove_dir_all(folder);
        fs::create_dir_all(folder).map_err(about(folder))?;
    }
    let cache = folders.first().map(|first| Path::new(first).with_file_name("cache"));
    cache.filter(|it| !it.exists()).map_or(Ok(()), |cache| cache::grow(SEED.as_ref(), &cache))?;
    files.iter().try_for_each(|file| {
        let _ = fs::remove_file(&file.path);
        Path::new(&file.path).parent().map_or(Ok(()), fs::create_dir_all).map_err(about(&file.path))?;
        files::create_file(file, &blobs[file.blob as usize], time).map_err(about(&file.path))
    })
}
