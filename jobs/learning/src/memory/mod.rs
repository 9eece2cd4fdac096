//! `retro memory`: lessons that are looked up for a prompt.
//!
//! `items.jsonl`, `mined/` and `events.jsonl` are the truth. `index.sqlite` notes their state when it is built, and is
//! built again when it is found to be behind, damaged or missing.

mod authored;
mod files;
mod index;
mod recall;
mod record;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use retro_archive::{Layout, Preferences, Refresh};
use retro_orchestrator::{Job, Plan, Spec, blocking};
use retro_store::{At, Store};
use serde::{Deserialize, Serialize};

use self::files::Truth;
use self::index::Index;
pub use self::recall::{Query, Recalled, weave};
pub use self::record::{Memory, Reward, Source, Status};

#[derive(Clone)]
pub struct Memories {
    store: Store,
}

/// What the index holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Census {
    pub memories: usize,
    pub by_status: BTreeMap<Status, usize>,
    pub by_source: BTreeMap<Source, usize>,
    pub rewards: usize,
    /// The ids of those that need review, each with the reason.
    pub needs_review: BTreeMap<String, String>,
    /// What was passed over, such as a line that cannot be read.
    pub problems: Vec<String>,
}

impl Memories {
    pub fn of(store: &Store) -> Self {
        Self { store: store.clone() }
    }

    pub fn folder(&self) -> PathBuf {
        self.store.root().join("memories")
    }

    fn layout(&self) -> Layout<'_> {
        Layout(self.store.root())
    }

    /// Makes the files that are missing.
    pub fn init(&self) -> Result<Census> {
        let _lock = self.lock()?;
        for path in [self.items_path(), self.events_path()].iter().filter(|path| !path.exists()) {
            self.store.write(path, b"")?;
        }
        self.fresh_index()?.census()
    }

    pub async fn reindex(&self, plan: &Plan, preferences: &Preferences) -> Result<Census> {
        // So that a new rule for exclusion holds.
        Refresh::default().run(plan, preferences).await?;
        Ok(Census::clone(&*plan.run(Reindex(self.clone())).await?))
    }

    /// Reads the files, and changes nothing. Also returns what is wrong with the index.
    pub fn examine(&self) -> Result<(Census, Option<String>)> {
        let (state, census) = (self.state(), Truth::read(self)?.census());
        let fault = match Index::open(&self.index_path()) {
            _ if !self.index_path().exists() => Some("there is none yet".into()),
            Ok(index) if index.state().ok() != Some(state) => Some("it is behind the files".into()),
            index => index.and_then(|index| index.check()).err().map(|error| format!("it is damaged: {error}")),
        };
        Ok((census, fault))
    }

    /// Every memory, with its rewards applied.
    pub fn all(&self) -> Result<Vec<Memory>> {
        Ok(Truth::read(self)?.memories)
    }

    /// Takes in every `*.md` below `folder`, or none. One with a known id replaces that.
    pub fn import_authored(&self, folder: &Path) -> Result<Vec<Memory>> {
        let (written, _lock) = (authored::read_all(folder)?, self.lock()?);
        self.save_items(written.clone()).map(|()| written)
    }

    pub fn retrieve(&self, query: &Query) -> Result<Vec<Recalled>> {
        self.current_index().and_then(|index| query.answer(&index).ok()).map(Ok).unwrap_or_else(|| {
            let _lock = self.lock()?;
            query.answer(&self.fresh_index()?).or_else(|_| query.answer(&self.rebuild()?))
        })
    }

    /// The memory, after the reward.
    pub fn reward(&self, reward: Reward) -> Result<Memory> {
        let missing = format!("there is no memory {}\nhint: `retro memory retrieve` shows ids", reward.memory_id);
        self.reward_all(vec![reward])?.pop().context(missing)
    }

    /// Passes over those whose memory is gone, or has had a reward for that attempt.
    pub fn reward_all(&self, rewards: Vec<Reward>) -> Result<Vec<Memory>> {
        let _lock = self.lock()?;
        let mut index = self.fresh_index()?;
        index.reward(rewards, |given| self.append_events(given).map(|()| self.state()))
    }

    fn index_path(&self) -> PathBuf {
        self.folder().join("index.sqlite")
    }

    fn lock(&self) -> Result<File> {
        let folder = self.folder();
        let lock = fs::create_dir_all(&folder).and_then(|()| File::open(&folder)).at(&folder)?;
        Ok(lock.lock().map(|()| lock).at(&folder)?)
    }

    fn current_index(&self) -> Option<Index> {
        Index::open(&self.index_path()).ok().filter(|index| index.state().ok() == Some(self.state()))
    }

    /// The lock must be held, as for [`Self::rebuild`].
    fn fresh_index(&self) -> Result<Index> {
        self.current_index().map_or_else(|| self.rebuild(), Ok)
    }

    fn rebuild(&self) -> Result<Index> {
        // Taken first, so that a change meanwhile leaves the index behind rather than wrong.
        let (state, scratch) = (self.state(), self.store.scratch()?);
        let (draft, path) = (scratch.path().join("index.sqlite"), self.index_path());
        Index::build(&draft, &Truth::read(self)?, state)?;
        let _ = fs::remove_file(path.with_extension("sqlite-journal"));
        let _ = fs::remove_file(path.with_extension("sqlite-wal"));
        fs::rename(&draft, &path).at(&path)?;
        Index::open(&path)
    }
}

struct Reindex(Memories);

impl Job for Reindex {
    type Output = Census;
    const KIND: &str = "index";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        "memories".into()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("files", &self.0.state());
    }

    async fn run(&self, _: &Store) -> Result<Census> {
        let memories = self.0.clone();
        blocking(move || memories.lock().and_then(|_lock| memories.rebuild()?.census())).await
    }

    /// It is how a user takes in a file of `mined/` that was edited by hand.
    fn still_holds(&self, _: &Census) -> bool {
        false
    }
}
