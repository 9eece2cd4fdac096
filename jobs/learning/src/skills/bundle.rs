//! Skills as one file. One is read whole into memory, and checked, before anything is written.

use std::fs;
use std::io::{BufRead, BufReader, Cursor, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use retro_agents::secrets::Redactor;
use zip::write::SimpleFileOptions;

use super::{Gathered, MOST_BYTES, Skills};
use crate::project::cannot;

/// A zip if it is named so, and otherwise a tar.gz. Returns its path.
pub(super) fn write(path: &Path, skills: &Skills, redactor: &Redactor) -> Result<PathBuf> {
    let files =
        skills.iter().flat_map(|(name, files)| files.iter().map(move |(path, file)| (format!("{name}/{path}"), file)));
    let files = files.map(|(path, file)| {
        let content = file.text().map_or(file.content.clone(), |text| redactor.text(text).into());
        (path, content, if file.is_executable { 0o755 } else { 0o644 })
    });
    let (name, mut path) = (path.to_string_lossy().to_lowercase(), path.to_owned());
    let bytes = if name.ends_with(".zip") {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (path, content, mode) in files {
            zip.start_file(path, SimpleFileOptions::default().unix_permissions(mode))?;
            zip.write_all(&content)?;
        }
        zip.finish()?.into_inner()
    } else {
        path.as_mut_os_string().push(if name.ends_with(".tar.gz") || name.ends_with(".tgz") { "" } else { ".tar.gz" });
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        for (path, content, mode) in files {
            let mut header = tar::Header::new_gnu();
            header.set_mode(mode);
            header.set_size(content.len() as u64);
            tar.append_data(&mut header, path, &*content)?;
        }
        tar.into_inner()?.finish()?
    };
    retro_store::replace_users_file(&path, &bytes).map_err(|error| cannot("write", &path, error))?;
    Ok(path)
}

pub(super) fn read(path: &Path) -> Result<Skills> {
    let name = path.file_prefix().unwrap_or_default().to_string_lossy();
    let skills = unpack(path).map(|gathered| gathered.skills(&name));
    let skills =
        skills.and_then(|skills| Some(skills).filter(|it| !it.is_empty()).context("it has no folder with a SKILL.md"));
    skills.map_err(|error| {
        anyhow!(
            "cannot use {}: {error:#}\nhint: nothing was imported; `retro skills export -o FILE` makes a bundle",
            path.display()
        )
    })
}

fn unpack(path: &Path) -> Result<Gathered> {
    let (mut file, mut gathered) = (BufReader::new(fs::File::open(path)?), Gathered::default());
    ensure!(file.get_ref().metadata()?.len() <= 2 * MOST_BYTES, "it is over {} MiB", (2 * MOST_BYTES) >> 20);
    let stream: Box<dyn Read> = match file.fill_buf()? {
        [b'P', b'K', 3, 4, ..] => {
            let mut zip = zip::ZipArchive::new(file)?;
            for index in 0..zip.len() {
                let entry = zip.by_index(index)?;
                let (name, mode) = (entry.name()?.into_owned(), entry.unix_mode().unwrap_or(0));
                ensure!(!entry.is_symlink(), "{name:?} is a link");
                if entry.is_dir() { gathered.count_entry() } else { gathered.add(&name, mode, entry) }?;
            }
            return Ok(gathered);
        }
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
        start if start.get(257..262) == Some(b"ustar") => Box::new(file),
        _ => bail!("it is neither a zip nor a tar.gz"),
    };
    // Headers unpack too, and may be of any size.
    for entry in tar::Archive::new(stream.take(2 * MOST_BYTES)).entries()? {
        let entry = entry?;
        let (name, kind) = (String::from_utf8(entry.path_bytes().into())?, entry.header().entry_type());
        ensure!(
            kind.is_file() || kind.is_dir() || kind.is_pax_global_extensions(),
            "{name:?} is a link, or no plain file"
        );
        let (size, before) = (entry.size(), gathered.bytes);
        if kind.is_file() { gathered.add(&name, entry.header().mode()?, entry) } else { gathered.count_entry() }?;
        ensure!(!kind.is_file() || gathered.bytes - before == size, "it is cut short");
    }
    Ok(gathered)
}
