//! A package's hash as Ghostlab computes it, which is over JSON as Python prints it.

use std::io::{self, Write};

use retro_store::{Digest, Tree};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use serde_json::{Value, json};

use super::Manifest;

pub fn package_hash(files: &Tree, manifest: &Manifest) -> Digest {
    let manifest = hash(json!(Manifest { package_sha256: None, ..manifest.clone() }));
    let mut files = Vec::from_iter(files.iter());
    files.sort_by(|(a, _), (b, _)| a.split('/').cmp(b.split('/')));
    let listed = files.into_iter().map(|(path, entry)| {
        json!({"path": path, "kind": "file", "sha256": if path == "scorer.json" { manifest } else { entry.digest }})
    });
    hash(listed.collect())
}

fn hash(mut value: Value) -> Digest {
    let mut text = Vec::new();
    value.sort_all_objects();
    value.serialize(&mut Serializer::with_formatter(&mut text, Python)).expect("it has string keys");
    Digest::of(text)
}

struct Python;

impl Formatter for Python {
    fn write_f64<W: ?Sized + Write>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
        match format!("{value:?}").split_once('e') {
            Some((digits, exponent)) => write!(out, "{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default()),
            None => write!(out, "{value:?}"),
        }
    }

    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        text.encode_utf16()
            .try_for_each(|unit| if unit < 0x7f { out.write_all(&[unit as u8]) } else { write!(out, "\\u{unit:04x}") })
    }
}
