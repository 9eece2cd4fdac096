//! Makes any image fit for a sandbox.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::Path;

use crate::about;
use crate::protocol::{ROOT, USER};

pub fn seal(hide: &[String], rewrite: &[(String, String)], links: &[(String, String)]) -> io::Result<()> {
    // With networking disabled, the engine leaves `localhost` without an address.
    append("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n");
    append("/etc/passwd", &format!("retro:x:{USER}:{USER}::{ROOT}/home:/bin/sh\n"));
    append("/etc/group", &format!("retro:x:{USER}:\n"));
    // pyenv, uv and rustup install below /root. Its files keep their own permissions.
    let _ = fs::set_permissions("/root", Permissions::from_mode(0o755));

    for (path, content) in rewrite {
        fs::write(path, content).map_err(about(path))?;
    }
    hide.iter().try_for_each(|path| make_unreadable(path).map_err(about(path)))?;
    links.iter().try_for_each(|(path, target)| link(path.as_ref(), target).map_err(about(path)))
}

fn link(path: &Path, target: &str) -> io::Result<()> {
    let _ = fs::remove_dir_all(path);
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    symlink(target, path)
}

/// Most commands work without these lines, so an image that cannot take them still runs.
fn append(path: &str, lines: &str) {
    let file = fs::File::options().append(true).create(true).open(path);
    let _ = file.and_then(|mut file| file.write_all(lines.as_bytes()));
}

fn make_unreadable(path: &str) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        // Closing a folder is one step, however much it holds.
        Ok(found) if found.is_dir() => {
            chown(path, Some(0), Some(0))?;
            fs::set_permissions(path, Permissions::from_mode(0o000))
        }
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
