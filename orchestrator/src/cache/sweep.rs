//! Clean-up, by mark and sweep.
//!
//! Marking is conservative: whatever mentions an object's digest holds that object. So a new format needs no
//! code here, and a mistake keeps too much rather than too little.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::io::Read;

use anyhow::Result;
use jiff::Timestamp;
use retro_store::{At, Digest, Lease, Store};
use serde::Serialize;

use super::kept::{self, Record};
use crate::claim;
use crate::history::History;
use crate::ledger::Ledger;

pub struct Rules {
    /// The kinds of jobs whose outputs are data.
    pub data_kinds: &'static [&'static str],
    /// What the archive's data mentions. These objects stay, and so do the costly results that mention them.
    pub published: BTreeSet<Digest>,
    /// Cache that was last used before this goes.
    pub unused_since: Timestamp,
    /// Beyond this, the cache that was used longest ago goes.
    pub max_bytes: Option<u64>,
}

/// Something that takes space, and may hold objects.
pub struct Holding {
    /// What it is counted as.
    pub class: &'static str,
    pub is_data: bool,
    pub used_at: Timestamp,
    /// Not counting its objects.
    pub bytes: u64,
    pub mentions: Vec<Digest>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
}

enum Item {
    Row(i64),
    Kept(Digest),
    /// By its place among the caller's.
    Foreign(usize),
}

/// What a clean-up would keep and remove. Each object is counted with the first that holds it.
#[derive(Default)]
pub struct Sweep {
    pub data: BTreeMap<&'static str, Tally>,
    pub cache: BTreeMap<&'static str, Tally>,
    pub garbage: BTreeMap<&'static str, Tally>,
    doomed: Vec<Item>,
    doomed_objects: Vec<Digest>,
    unused_since: Timestamp,
}

struct Marker<'a> {
    store: &'a Store,
    sizes: HashMap<Digest, u64>,
    marked: HashSet<Digest>,
}

impl Sweep {
    /// `foreign` holdings are the caller's to remove.
    pub fn plan(store: &Store, rules: &Rules, foreign: Vec<Holding>) -> Result<Self> {
        let mut marker = Marker { store, sizes: store.sizes()?, marked: HashSet::new() };
        let mut sweep = Self { unused_since: rules.unused_since, ..Self::default() };
        let published = marker.reach(rules.published.iter().copied())?;
        sweep.data.insert("task objects", Tally { count: published.len() as u64, bytes: marker.size_of(&published) });
        marker.marked.extend(published);

        let mut holdings = Vec::from_iter(foreign.into_iter().enumerate().map(|(at, it)| (Item::Foreign(at), it)));
        holdings.extend(kept_results(store, rules)?);
        holdings.extend(quick_results(&Ledger::open(store.root())?, &marker.sizes)?);
        holdings.sort_by_key(|(item, it)| (!it.is_data, matches!(item, Item::Row(_)), Reverse(it.used_at)));

        let (mut total, mut dropped) = (sweep.data["task objects"].bytes, Vec::new());
        for (item, holding) in holdings {
            if holding.is_data || holding.used_at >= rules.unused_since {
                let objects = marker.reach(holding.mentions.iter().copied())?;
                let bytes = holding.bytes + marker.size_of(&objects);
                if holding.is_data || rules.max_bytes.is_none_or(|most| total + bytes <= most) {
                    count(if holding.is_data { &mut sweep.data } else { &mut sweep.cache }, holding.class, bytes);
                    total += bytes;
                    marker.marked.extend(objects);
                    continue;
                }
            }
            dropped.push((item, holding));
        }

        sweep.doomed_objects = marker.sizes.keys().copied().filter(|it| !marker.marked.contains(it)).collect();
        for (item, holding) in dropped {
            let objects = marker.reach(holding.mentions.into_iter())?;
            count(&mut sweep.garbage, holding.class, holding.bytes + marker.size_of(&objects));
            marker.marked.extend(objects);
            sweep.doomed.push(item);
        }
        for (_, size) in marker.sizes.iter().filter(|(digest, _)| !marker.marked.contains(digest)) {
            count(&mut sweep.garbage, "loose objects", *size);
        }
        Ok(sweep)
    }

    /// The places of the caller's holdings that are to go. Remove them before [`Sweep::carry_out`].
    pub fn doomed_foreign(&self) -> BTreeSet<usize> {
        self.doomed.iter().filter_map(|item| if let Item::Foreign(at) = item { Some(*at) } else { None }).collect()
    }

    /// What holds an object goes before the object, so a kill leaves only loose objects.
    pub fn carry_out(&self, store: &Store, sole: &Lease) -> Result<()> {
        for item in &self.doomed {
            if let Item::Kept(key) = item {
                fs::remove_file(kept::path(store, *key)).at(kept::path(store, *key))?;
            }
        }
        let forget_rows = || {
            let ledger = Ledger::open(store.root())?;
            let rows = self.doomed.iter().filter_map(|item| if let Item::Row(row) = item { Some(*row) } else { None });
            let delete = |db: &rusqlite::Connection| {
                let mut delete = db.prepare("DELETE FROM results WHERE rowid = ?1")?;
                rows.clone().try_for_each(|row| delete.execute([row]).map(drop))
            };
            ledger.write(delete)
        };
        // On a full disk, the ledger needs the objects' space to change.
        let first_try = forget_rows();
        self.doomed_objects.iter().try_for_each(|digest| store.remove(*digest, sole))?;
        first_try.or_else(|_| forget_rows())?;
        for claim in fs::read_dir(claim::folder(store.root())).into_iter().flatten().flatten() {
            let _ = fs::remove_file(claim.path());
        }
        store.sweep();
        History::open(store.root())?.forget_before(self.unused_since)
    }
}

fn count(tallies: &mut BTreeMap<&'static str, Tally>, class: &'static str, bytes: u64) {
    let tally = tallies.entry(class).or_default();
    *tally = Tally { count: tally.count + 1, bytes: tally.bytes + bytes };
}

fn kept_results(store: &Store, rules: &Rules) -> Result<Vec<(Item, Holding)>> {
    let holding = |(key, file): (Digest, fs::DirEntry)| {
        let bytes = fs::read(file.path()).at(file.path())?;
        let used_at = file.metadata().and_then(|it| it.modified()).at(file.path())?.try_into()?;
        // One that cannot be read may be a newer release's, or mended by hand.
        let record = Record::parse(&bytes, key);
        let is_paid = record.as_ref().is_none_or(|record| rules.data_kinds.contains(&record.kind()));
        let mentions = Vec::from_iter(Digest::all_in(record.map_or(&*bytes, |record| record.output.get().as_bytes())));
        let is_data = is_paid || Digest::all_in(&bytes).any(|digest| rules.published.contains(&digest));
        let class = if is_paid { "paid results" } else { "costly results" };
        Ok((Item::Kept(key), Holding { class, is_data, used_at, bytes: bytes.len() as u64, mentions }))
    };
    kept::all(store)?.into_iter().map(holding).collect()
}

/// One that a later result of the same job has replaced counts as never used.
fn quick_results(ledger: &Ledger, objects: &HashMap<Digest, u64>) -> Result<Vec<(Item, Holding)>> {
    const QUERY: &str = "
        SELECT rowid, iif(rowid IN (SELECT max(rowid) FROM results GROUP BY job), made_at, 0),
            octet_length(job) + octet_length(manifest) + octet_length(output), CAST(output AS BLOB)
        FROM results";
    let holding = |row: &rusqlite::Row| {
        let used_at = Timestamp::from_millisecond(row.get(1)?).unwrap_or_default();
        let mentions = Digest::all_in(row.get_ref(3)?.as_bytes()?).filter(|it| objects.contains_key(it)).collect();
        let bytes = row.get::<_, i64>(2)?.unsigned_abs();
        Ok((Item::Row(row.get(0)?), Holding { class: "quick results", is_data: false, used_at, bytes, mentions }))
    };
    ledger.read(|db| db.prepare(QUERY)?.query_map([], holding)?.collect())
}

impl Marker<'_> {
    /// The unmarked objects that `mentions` lead to.
    fn reach(&self, mentions: impl Iterator<Item = Digest>) -> Result<HashSet<Digest>> {
        let (mut reached, mut pending) = (HashSet::new(), Vec::from_iter(mentions));
        while let Some(digest) = pending.pop() {
            if self.sizes.contains_key(&digest) && !self.marked.contains(&digest) && reached.insert(digest) {
                pending.extend(Digest::all_in(&self.json_in(digest)?));
            }
        }
        Ok(reached)
    }

    /// Objects mention others only in JSON without spaces.
    fn json_in(&self, digest: Digest) -> Result<Vec<u8>> {
        let (mut object, mut bytes) = (self.store.outgoing(digest)?, Vec::new());
        object.by_ref().take(2).read_to_end(&mut bytes).at(self.store.root()).ok();
        if matches!(&*bytes, [b'{' | b'[', b'"' | b'{' | b'[']) {
            match object.read_to_end(&mut bytes).at(self.store.root()) {
                Ok(_) | Err(retro_store::Error::Damaged(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(bytes)
    }

    fn size_of(&self, objects: &HashSet<Digest>) -> u64 {
        objects.iter().map(|digest| self.sizes[digest]).sum()
    }
}
