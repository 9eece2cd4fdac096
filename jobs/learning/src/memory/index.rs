//! `index.sqlite`. A memory that needs review is in no table that a search reads.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use retro_store::Digest;
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};

use super::files::Truth;
use super::{Census, Memory, Reward, Status};
use crate::mining::Scope;
use crate::text::words;

/// One of another version is built again.
const VERSION: u32 = 2;
const TOKENIZER: &str = "tokenize = 'porter unicode61'";
const SCHEMA: &str = "
    CREATE TABLE about (state TEXT, census TEXT, searchable INTEGER, mean_words REAL);
    CREATE TABLE memories (place INTEGER PRIMARY KEY, record TEXT);
    CREATE TABLE ids (id TEXT PRIMARY KEY, place INTEGER) WITHOUT ROWID;
    CREATE TABLE links (place INTEGER, other INTEGER, PRIMARY KEY (place, other)) WITHOUT ROWID;
    CREATE TABLE rewarded (place INTEGER, attempt TEXT, PRIMARY KEY (place, attempt)) WITHOUT ROWID;
    -- `repository` is empty for a memory that holds in any.
    CREATE TABLE standing (repository TEXT, is_accepted INTEGER, memories BLOB);
    -- A table, because FTS5 counts a term's holders by reading them all.
    CREATE TABLE terms (term TEXT PRIMARY KEY, holders INTEGER) WITHOUT ROWID;
    CREATE VIRTUAL TABLE occurrences USING fts5vocab(search, instance);";

/// BM25's constants, as FTS5 has them.
const K1: f64 = 1.2;
const B: f64 = 0.75;

pub(super) struct Index(Connection);

/// The memories that a search may find.
pub(super) struct Audience<'a> {
    /// `None` is every repository.
    pub repository: Option<&'a [String]>,
    pub is_accepted_only: bool,
    pub known_before: Option<Timestamp>,
}

/// What a search needs to know of every memory. These are packed in blobs, as reading a row for each would take longer
/// than the search.
struct Standing {
    place: u32,
    words: u32,
    /// In milliseconds. One with no date was never known.
    known_at: i64,
}

impl Standing {
    fn pack(&self) -> [u8; 16] {
        (u128::from(self.known_at as u64) << 64 | u128::from(self.words) << 32 | u128::from(self.place)).to_le_bytes()
    }

    fn unpack(bytes: &[u8; 16]) -> Self {
        let bits = u128::from_le_bytes(*bytes);
        Self { place: bits as u32, words: (bits >> 32) as u32, known_at: (bits >> 64) as i64 }
    }
}

/// The number of words of each memory, by its place. One that a search may not find has 0.
pub(super) struct Lengths(Vec<u32>);

impl Lengths {
    pub fn admits(&self, place: usize) -> bool {
        self.0.get(place).is_some_and(|words| *words > 0)
    }
}

impl Index {
    pub fn build(path: &Path, truth: &Truth, state: Digest) -> Result<()> {
        let mut db = Connection::open(path)?;
        db.execute_batch(&format!(
            "PRAGMA journal_mode = OFF; PRAGMA user_version = {VERSION}; PRAGMA cache_size = -65536"
        ))?;
        let db = db.transaction()?;
        db.execute_batch(&format!(
            "CREATE VIRTUAL TABLE search USING fts5(text, when_to_use, content = '', {TOKENIZER});{SCHEMA}"
        ))?;
        let insert = |sql: &str, values: &[&dyn rusqlite::ToSql]| db.prepare_cached(sql)?.execute(values);
        let (mut searchable, mut all_words, mut standings) = (0u32, 0.0, BTreeMap::<_, Vec<u8>>::new());
        for (memory, place) in truth.memories.iter().zip(0u32..) {
            insert("INSERT INTO memories VALUES (?, ?)", params![place, serde_json::to_string(memory)?])?;
            if memory.status == Status::NeedsReview {
                continue;
            }
            let length = (words(&memory.text).count() + words(memory.when()).count()).max(1) as u32;
            let repository =
                if memory.scope == Scope::Repo { memory.origin_repo.as_deref().unwrap_or("?") } else { "" };
            let known_at = memory.created_at.map_or(i64::MAX, |at| at.as_millisecond());
            let alike = standings.entry((repository, memory.status == Status::Accepted)).or_default();
            alike.extend(Standing { place, words: length, known_at }.pack());
            insert(
                "INSERT INTO search (rowid, text, when_to_use) VALUES (?, ?, ?)",
                params![place, memory.text, memory.when()],
            )?;
            for other in memory.links().filter_map(|id| truth.places.get(id)) {
                insert("INSERT OR IGNORE INTO links VALUES (?1, ?2), (?2, ?1)", params![place, *other as u32])?;
            }
            (searchable, all_words) = (searchable + 1, all_words + f64::from(length));
        }
        for ((repository, is_accepted), memories) in standings {
            insert("INSERT INTO standing VALUES (?, ?, ?)", params![repository, is_accepted, memories])?;
        }
        for (id, place) in &truth.places {
            insert("INSERT INTO ids VALUES (?, ?)", params![id, *place as u32])?;
        }
        for (place, reward) in &truth.rewards {
            insert("INSERT OR IGNORE INTO rewarded VALUES (?, ?)", params![*place as u32, reward.attempt_id])?;
        }
        let (census, mean_words) = (serde_json::to_string(&truth.census())?, all_words / f64::from(searchable.max(1)));
        insert("INSERT INTO about VALUES (?, ?, ?, ?)", params![state.to_string(), census, searchable, mean_words])?;
        db.execute_batch(
            "INSERT INTO search (search) VALUES ('optimize');
             CREATE VIRTUAL TABLE temp.vocabulary USING fts5vocab(main, search, row);
             INSERT INTO terms SELECT term, doc FROM temp.vocabulary",
        )?;
        Ok(db.commit()?)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let db =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        db.busy_timeout(Duration::from_secs(30))?;
        ensure!(
            db.query_one("PRAGMA user_version", [], |row| row.get::<_, u32>(0))? == VERSION,
            "it has another format"
        );
        Ok(Self(db))
    }

    /// That of the files, when it last followed them.
    pub fn state(&self) -> Result<Digest> {
        let state: String = self.0.query_one("SELECT state FROM about", [], |row| row.get(0))?;
        Ok(serde_json::from_value(state.into())?)
    }

    pub fn census(&self) -> Result<Census> {
        Ok(serde_json::from_str(&self.0.query_one("SELECT census FROM about", [], |row| row.get::<_, String>(0))?)?)
    }

    pub fn check(&self) -> Result<()> {
        let finding: String = self.0.query_row("PRAGMA quick_check", [], |row| row.get(0))?;
        ensure!(finding == "ok", finding);
        Ok(())
    }

    pub fn memory(&self, place: usize) -> Result<Memory> {
        memory_at(&self.0, place as u32)
    }

    pub fn linked_to(&self, place: usize) -> Result<Vec<usize>> {
        let mut others = self.0.prepare_cached("SELECT other FROM links WHERE place = ?")?;
        Ok(others.query_map([place as u32], |row| Ok(row.get::<_, u32>(0)? as usize))?.collect::<Result<_, _>>()?)
    }

    /// `record` writes the rewards that count to their file, and returns the state of the files.
    pub fn reward(
        &mut self,
        rewards: Vec<Reward>,
        record: impl FnOnce(&[Reward]) -> Result<Digest>,
    ) -> Result<Vec<Memory>> {
        let (db, mut given, mut changed) = (self.0.transaction()?, Vec::new(), Vec::new());
        for mut reward in rewards {
            let place =
                db.query_one("SELECT place FROM ids WHERE id = ?", [&reward.memory_id], |row| row.get::<_, u32>(0));
            let Some(place) = place.optional()? else { continue };
            let attempt = params![place, reward.attempt_id];
            if db.execute("INSERT OR IGNORE INTO rewarded VALUES (?, ?)", attempt)? == 1 || reward.attempt_id.is_none()
            {
                let mut memory = memory_at(&db, place)?;
                memory.apply(&reward);
                db.execute(
                    "UPDATE memories SET record = ? WHERE place = ?",
                    params![serde_json::to_string(&memory)?, place],
                )?;
                reward.memory_id = memory.id.clone();
                given.push(reward);
                changed.push(memory);
            }
        }
        if !given.is_empty() {
            let update = "UPDATE about SET state = ?, census = json_set(census, '$.rewards', census ->> 'rewards' + ?)";
            db.execute(update, params![record(&given)?.to_string(), given.len() as u32])?;
        }
        Ok(db.commit().map(|()| changed)?)
    }

    pub fn lengths(&self, audience: &Audience) -> Result<Lengths> {
        let places: u32 = self.0.query_one("SELECT coalesce(max(place) + 1, 0) FROM memories", [], |row| row.get(0))?;
        let names = audience.repository.map(|names| serde_json::json!([names, &[String::new()]].concat()).to_string());
        let here = if names.is_some() { "repository IN (SELECT value FROM json_each(?1))" } else { "?1 IS NULL" };
        let mut query = self.0.prepare(&format!("SELECT memories FROM standing WHERE {here} AND is_accepted >= ?2"))?;
        let (mut rows, mut lengths) =
            (query.query(params![names, audience.is_accepted_only])?, vec![0; places as usize]);
        while let Some(row) = rows.next()? {
            for Standing { place, words, known_at } in
                row.get_ref(0)?.as_blob()?.as_chunks().0.iter().map(Standing::unpack)
            {
                let is_known = audience.known_before.is_none_or(|before| known_at < before.as_millisecond());
                if is_known && let Some(length) = lengths.get_mut(place as usize) {
                    *length = words;
                }
            }
        }
        Ok(Lengths(lengths))
    }

    /// The places of the best matches by BM25, best first.
    ///
    /// It is summed here, from FTS5's lists, because FTS5's own `bm25` looks up each matching row, which takes ten
    /// times as long. A term that half of all memories have counts for nothing in either, unless there is no other.
    pub fn best(&self, text: &str, lengths: &Lengths, most: usize) -> Result<Vec<usize>> {
        let about = "SELECT searchable, mean_words FROM about";
        let (total, mean_words): (f64, f64) = self.0.query_one(about, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut terms = Vec::new();
        for term in self.terms_of(text)? {
            let holders =
                self.0.prepare_cached("SELECT holders FROM terms WHERE term = ?")?.query_one([&term], |row| row.get(0));
            terms.extend(
                holders.optional()?.map(|holders: f64| (((total - holders + 0.5) / (holders + 0.5)).ln(), term)),
            );
        }
        terms.sort_by(|a, b| b.0.total_cmp(&a.0));

        let (mut scores, mut counts) = (vec![0.0; lengths.0.len()], vec![0u32; lengths.0.len()]);
        let mut found = Vec::new();
        for (weight, term) in terms {
            if weight <= 0.0 && found.len() >= most {
                break;
            }
            let mut query = self.0.prepare_cached("SELECT doc FROM occurrences WHERE term = ?")?;
            let (mut rows, mut holders) = (query.query([term])?, Vec::new());
            while let Some(row) = rows.next()? {
                let place = row.get::<_, u32>(0)? as usize;
                if lengths.admits(place) {
                    holders.extend((counts[place] == 0).then_some(place));
                    counts[place] += 1;
                }
            }
            for place in holders {
                let count = f64::from(std::mem::take(&mut counts[place]));
                let damping = K1 * (1.0 - B + B * f64::from(lengths.0[place]) / mean_words);
                found.extend((scores[place] == 0.0).then_some(place));
                scores[place] += weight.max(1e-6) * count * (K1 + 1.0) / (count + damping);
            }
        }
        let order = |a: &usize, b: &usize| f64::total_cmp(&scores[*b], &scores[*a]).then(a.cmp(b));
        if found.len() > most {
            found.select_nth_unstable_by(most, order);
            found.truncate(most);
        }
        found.sort_by(order);
        Ok(found)
    }

    /// As FTS5 splits and stems it. Nothing in it is syntax.
    fn terms_of(&self, text: &str) -> Result<Vec<String>> {
        self.0.execute_batch(&format!(
            "PRAGMA temp_store = MEMORY;
             CREATE VIRTUAL TABLE temp.query USING fts5(text, {TOKENIZER});
             CREATE VIRTUAL TABLE temp.query_terms USING fts5vocab(query, row);"
        ))?;
        self.0.execute("INSERT INTO temp.query VALUES (?)", [text])?;
        let mut terms = self.0.prepare("SELECT term FROM temp.query_terms")?;
        Ok(terms.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}

fn memory_at(db: &Connection, place: u32) -> Result<Memory> {
    let mut query = db.prepare_cached("SELECT record FROM memories WHERE place = ?")?;
    Ok(serde_json::from_str(&query.query_one([place], |row| row.get::<_, String>(0))?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_that_of_fts5() {
        let (mut random, folder) = (fastrand::Rng::with_seed(1), tempfile::tempdir().unwrap());
        let mut sentence = |most| Vec::from_iter((0..random.usize(2..most)).map(|_| format!("w{}", random.u8(..60))));
        let mut truth = Truth::default();
        truth.memories.extend((0..400).map(|_| Memory { text: sentence(30).join(" "), ..Memory::default() }));
        let path = folder.path().join("index");
        Index::build(&path, &truth, Digest::of("")).unwrap();
        for _ in 0..20 {
            let (index, terms) = (Index::open(&path).unwrap(), std::collections::BTreeSet::from_iter(sentence(6)));
            let (terms, everyone) =
                (Vec::from_iter(terms), Audience { repository: None, is_accepted_only: false, known_before: None });
            let ours = index.best(&terms.join(" "), &index.lengths(&everyone).unwrap(), 10).unwrap();
            let ranked = "SELECT rowid FROM search(?) ORDER BY round(bm25(search), 9), rowid LIMIT 10";
            let mut ranked = index.0.prepare(ranked).unwrap();
            let theirs = ranked.query_map([terms.join(" OR ")], |row| row.get::<_, u32>(0)).unwrap();
            assert_eq!(ours, Vec::from_iter(theirs.map(|place| place.unwrap() as usize)));
        }
    }
}
