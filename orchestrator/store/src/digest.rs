use std::{fmt, io};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// A SHA-256, written as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "hex::serde")] [u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// Every run of exactly 64 hexadecimal digits in `text`.
    pub fn all_in(text: &[u8]) -> impl Iterator<Item = Self> {
        let words = text.split(|byte| !byte.is_ascii_hexdigit()).filter(|word| word.len() == 64);
        words.filter_map(|word| hex::FromHex::from_hex(word).ok().map(Self))
    }

    pub fn of_reader(mut reader: impl io::Read) -> io::Result<Self> {
        let (mut hasher, mut buffer) = (Sha256::new(), [0; 32 << 10]);
        while let length @ 1.. = reader.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
        }
        Ok(Self(hasher.finalize().into()))
    }

    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(canonical_json(value))
    }

    /// The first `length` hexadecimal digits, for ids that people read.
    pub fn prefix(&self, length: usize) -> String {
        let mut text = self.to_string();
        text.truncate(length);
        text
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.0, &mut digits).expect("it has room");
        f.write_str(str::from_utf8(&digits).expect("they are digits"))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// JSON with sorted keys and no spaces: equal values give equal text.
pub fn canonical_json(value: &impl Serialize) -> String {
    let mut value = serde_json::to_value(value).expect("our types have string keys");
    value.sort_all_objects();
    value.to_string()
}
