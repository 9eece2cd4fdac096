//! The jobs that read an archived log.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use retro_agents::Prices;
use retro_agents::sessions::{
    About, Depth, Event, Hints, Inheritance, Log, Mark, Reading, SOURCES, Source, Stamp, files_below, normalized,
};
use retro_orchestrator::{Job, Spec, blocking};
use retro_store::{At, Digest, Object, Staged, Store, read_json};
use serde::{Deserialize, Serialize};

use crate::import::raw::cannot_read;
use crate::signals::{Profile, Profiler};
use crate::transcript::{self, Transcript};
use crate::{Key, Layout};

/// All that the catalog and the signals know of a session.
#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub agent: String,
    pub about: About,
    pub hints: Hints,
    /// For a log that has no times.
    pub modified: Option<Timestamp>,
    pub bad_rows: u64,
    pub profile: Profile,
    pub(crate) marks: Vec<Mark>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Rendering {
    Always,
    /// A missing transcript is no reason to read a log.
    #[default]
    WhenReading,
    Never,
}

/// A session in the archive.
#[derive(Clone)]
pub struct Archived {
    pub key: Key,
    /// `None` if its normalized file is all that can be read.
    source: Option<&'static Source>,
    pub(crate) log: Arc<Log>,
    meta: Option<Stamp>,
}

impl Archived {
    /// `None` if there is no conversation, as when only a hook has fired.
    pub fn find(layout: Layout, key: Key) -> Option<Self> {
        let sources = SOURCES.into_iter().filter(|source| source.host == key.host());
        let raw = sources
            .flat_map(|source| source.main_files.iter().map(move |name| (source, name)))
            .find_map(|(source, name)| Some((Some(source), Log::at(key.id(), name, layout.raw(&key).join(name))?)));
        let (source, log) = raw.or_else(|| Some((None, Log::at(key.id(), "", layout.normalized(&key))?)))?;
        Some(Self { meta: Stamp::of(&layout.import_meta(&key)), key, source, log: Arc::new(log) })
    }

    fn describe(&self, prices: Digest, spec: &mut Spec) {
        spec.param("log", &(&self.key, self.source.map(|it| it.version), self.log.main.stamp, self.meta, prices));
    }

    /// Hands each event to `sink`, and returns the digest of the session's facts.
    fn read(&self, reader: &Reader, inherited: BTreeSet<Mark>, sink: &mut dyn FnMut(&Event)) -> Result<Scanned> {
        let log = self.whole_log(Layout(reader.store.root()))?;
        let (mut profiler, mut marks) = (Profiler::new(&reader.prices, Inheritance::new(inherited)), Vec::new());
        let mut both = |event: &Event| {
            marks.extend(event.mark.filter(|mark| marks.last() != Some(mark)));
            profiler.observe(event);
            sink(event);
        };
        let Reading { about, bad_rows } = match self.read_log(&log, &mut both) {
            Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) => {
                let hint = "it is kept as it is, and is read again when its source changes";
                return Ok(Err(format!("cannot read {}: {error}\nhint: {hint}", log.main.path.display())));
            }
            reading => reading.map_err(|error| cannot_read(&log.main.path, error))?,
        };
        marks.sort_unstable();
        marks.dedup();
        let (profile, cwd) = (profiler.finish(&about), about.cwd.clone());
        let agent = self.source.map_or(self.key.host(), |source| source.agent).into();
        let modified = profile.started_at.is_none().then(|| log.modified());
        let facts = Facts { agent, about, hints: log.hints, modified, bad_rows, profile, marks };
        Ok(Ok(Scan { facts: reader.store.put(&serde_json::to_vec(&facts)?)?, cwd, bad_rows }))
    }

    /// Changes whenever its events may.
    pub fn state(&self) -> impl Serialize + use<> {
        (self.key.clone(), self.source.map(|it| it.version), self.log.main.stamp, self.meta)
    }

    pub fn events(&self, layout: Layout, sink: &mut dyn FnMut(&Event)) -> Result<About> {
        let log = self.whole_log(layout)?;
        Ok(self.read_log(&log, sink).map_err(|error| cannot_read(&log.main.path, error))?.about)
    }

    fn whole_log(&self, layout: Layout) -> Result<Log> {
        let folder = layout.raw(&self.key);
        // Upstream describes a Codex session in a file of another name.
        let described = [layout.import_meta(&self.key), folder.join("thread.json")];
        let hints: Hints = described.iter().find_map(|path| read_json(path).ok()?).unwrap_or_default();
        Ok(Log { sidecars: files_below(&folder, "").at(&folder)?, hints, ..Log::clone(&self.log) })
    }

    fn read_log(&self, log: &Log, sink: &mut dyn FnMut(&Event)) -> io::Result<Reading> {
        match self.source {
            Some(source) => source.read(log, Depth::Whole, sink),
            None => normalized::read(log, Depth::Whole, sink),
        }
    }

    pub fn modified(&self) -> Timestamp {
        self.log.modified()
    }
}

/// What all these jobs of a run share.
pub(crate) struct Reader {
    pub store: Store,
    pub prices: Arc<Prices>,
    pub prices_digest: Digest,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Scan {
    pub facts: Digest,
    pub cwd: Option<String>,
    pub bad_rows: u64,
}

/// A log that cannot be understood stays so, and that is cached.
pub(crate) type Scanned = Result<Scan, String>;

fn objects(scanned: &Scanned) -> Vec<Object> {
    scanned.iter().map(|scan| Object::Blob(scan.facts)).collect()
}

/// Writes a session's events and transcript.
#[derive(Clone)]
pub(crate) struct Normalize {
    pub reader: Arc<Reader>,
    pub session: Archived,
    pub rendering: Rendering,
    pub force: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Normalized {
    pub scanned: Scanned,
    events: Option<Stamp>,
    transcript: Option<Stamp>,
    #[serde(skip)]
    pub is_fresh: bool,
}

impl Job for Normalize {
    type Output = Normalized;
    const KIND: &str = "normalize";
    const VERSION: u32 = 2;

    fn subject(&self) -> String {
        self.session.key.to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        self.session.describe(self.reader.prices_digest, spec);
    }

    async fn run(&self, _: &Store) -> Result<Normalized> {
        let job = self.clone();
        blocking(move || job.write()).await
    }

    fn objects(output: &Normalized) -> Vec<Object> {
        objects(&output.scanned)
    }

    fn still_holds(&self, output: &Normalized) -> bool {
        let (layout, key) = (Layout(self.reader.store.root()), &self.session.key);
        let is_there = |stamp: Option<Stamp>, path: &Path| stamp.is_some() && stamp == Stamp::of(path);
        let is_rendered = || self.rendering != Rendering::Always || is_there(output.transcript, &layout.rendered(key));
        !self.force && (output.scanned.is_err() || is_there(output.events, &layout.normalized(key)) && is_rendered())
    }
}

impl Normalize {
    fn write(&self) -> Result<Normalized> {
        let (store, Archived { key, source, .. }) = (&self.reader.store, &self.session);
        let (events_path, transcript_path) = (Layout(store.root()).normalized(key), Layout(store.root()).rendered(key));
        let mut events = source.map(|_| Draft::new(store)).transpose()?;
        let mut text = (self.rendering != Rendering::Never).then(|| Draft::new(store)).transpose()?;

        let mut writer = source.zip(events.as_mut()).map(|(source, draft)| source.writer(key.id(), &mut draft.0));
        let mut transcript = text.as_mut().map(|it| Transcript::begin(key, &mut it.0)).transpose().at(store.root())?;
        let mut written = io::Result::Ok(());
        let scanned = self.session.read(&self.reader, BTreeSet::new(), &mut |event| {
            if written.is_ok() {
                written = writer.as_mut().map_or(Ok(()), |writer| writer.write(event));
            }
            if written.is_ok() {
                written = transcript.as_mut().map_or(Ok(()), |transcript| transcript.write(event));
            }
        })?;
        written.at(&events_path)?;

        let publish = |draft: Option<Draft>, path: &Path, signature: &[u8]| {
            draft.filter(|_| scanned.is_ok()).map(|draft| draft.publish(store, path, signature)).transpose()
        };
        publish(events, &events_path, normalized::SIGNATURE)?;
        let rendered = publish(text, &transcript_path, transcript::SIGNATURE.as_bytes())?;
        let (events, transcript) = (Stamp::of(&events_path), rendered.and_then(|()| Stamp::of(&transcript_path)));
        Ok(Normalized { scanned, events, transcript, is_fresh: true })
    }
}

struct Draft(BufWriter<Staged>);

impl Draft {
    fn new(store: &Store) -> Result<Self> {
        Ok(Self(BufWriter::with_capacity(128 << 10, store.stage()?)))
    }

    /// A file there that does not begin with `signature` is upstream's, and moves to `upstream/`.
    fn publish(mut self, store: &Store, path: &Path, signature: &[u8]) -> Result<()> {
        let mut start = vec![0; signature.len()];
        if File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start != signature {
            let aside = store.root().join("upstream").join(path.strip_prefix(store.root())?);
            fs::create_dir_all(aside.with_file_name("")).and_then(|()| fs::rename(path, &aside)).at(&aside)?;
        }
        self.0.flush().at(path)?;
        Ok(self.0.into_parts().0.place(path)?)
    }
}

/// Measures a fork again, without the history that it copied.
#[derive(Clone)]
pub(crate) struct Discount {
    pub reader: Arc<Reader>,
    pub session: Archived,
    pub inherited: Digest,
}

impl Job for Discount {
    type Output = Scanned;
    const KIND: &str = "discount";
    const VERSION: u32 = Normalize::VERSION;

    fn subject(&self) -> String {
        self.session.key.to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        self.session.describe(self.reader.prices_digest, spec.param("inherited", &self.inherited));
    }

    async fn run(&self, store: &Store) -> Result<Scanned> {
        let (job, inherited) = (self.clone(), store.get_json(self.inherited)?);
        blocking(move || job.session.read(&job.reader, inherited, &mut |_| ())).await
    }

    fn objects(output: &Scanned) -> Vec<Object> {
        objects(output)
    }
}
