//! Objects that are too large to hold in memory.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::PathBuf;

use sha2::{Digest as _, Sha256};

use crate::{At, Digest, Error, Result, Staged, Store};

/// An object that is being written.
pub struct Incoming {
    store: Store,
    staged: Staged,
    hasher: Sha256,
}

/// An object that is being read. If it is damaged, the read that would report its end fails.
pub struct Outgoing {
    file: File,
    path: PathBuf,
    digest: Digest,
    hasher: Sha256,
}

impl Store {
    pub fn incoming(&self) -> Result<Incoming> {
        Ok(Incoming { store: self.clone(), staged: self.stage()?, hasher: Sha256::new() })
    }

    pub fn outgoing(&self, digest: Digest) -> Result<Outgoing> {
        let path = self.path(digest);
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::Damaged(digest)),
            file => Ok(Outgoing { file: file.at(&path)?, path, digest, hasher: Sha256::new() }),
        }
    }

    /// Reads an object to its end.
    pub fn check(&self, digest: Digest) -> Result<()> {
        io::copy(&mut self.outgoing(digest)?, &mut io::sink()).map(drop).at(self.path(digest))
    }
}

impl Incoming {
    /// Of what has been written.
    pub fn digest(&self) -> Digest {
        Digest::from_bytes(self.hasher.clone().finalize().into())
    }

    pub fn finish(self) -> Result<Digest> {
        let digest = self.digest();
        self.staged.place(&self.store.path(digest)).map(|()| digest)
    }
}

impl Write for Incoming {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.staged.write(bytes).inspect(|length| self.hasher.update(&bytes[..*length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Outgoing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        if length == 0 && !buffer.is_empty() && self.hasher.clone().finalize()[..] != *self.digest.as_bytes() {
            let _ = fs::remove_file(&self.path);
            return Err(io::Error::other(Error::Damaged(self.digest)));
        }
        Ok(length)
    }
}
