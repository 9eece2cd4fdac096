//! Money: what has been spent, and whether another reply may be asked for.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use retro_store::{At, Result};
use serde::{Deserialize, Serialize};

use crate::{Call, Prices};

const JOURNAL_FORMAT: u32 = 1;

/// A line of a journal. Tries that were killed or invalid cost money too, and leave no other record.
#[derive(Serialize, Deserialize)]
struct Payment {
    format: u32,
    at: Timestamp,
    #[serde(flatten)]
    call: Call,
    cost_usd: f64,
}

/// What an evaluation or a batch has spent, in all its runs and processes.
pub struct Account {
    pub cap: Option<f64>,
    journal: PathBuf,
    book: Mutex<Book>,
}

struct Book {
    appender: File,
    reader: File,
    /// The start of a line that is being written.
    unread: Vec<u8>,
    spent: f64,
    dearest_reply: f64,
    in_flight: u32,
    is_exhausted: bool,
}

/// The accounts that a reply is charged to.
pub struct Budget {
    pub prices: Prices,
    accounts: Vec<Arc<Account>>,
    on_payment: Box<dyn Fn(f64) + Send + Sync>,
}

impl Account {
    pub fn open(journal: &Path, cap: Option<f64>) -> Result<Arc<Self>> {
        journal.parent().map_or(Ok(()), fs::create_dir_all).at(journal)?;
        let appender = File::options().create(true).append(true).open(journal).at(journal)?;
        appender.lock_shared().at(journal)?;
        let (reader, (unread, spent, dearest_reply, in_flight, is_exhausted)) =
            (File::open(journal).at(journal)?, Default::default());
        let book = Book { appender, reader, unread, spent, dearest_reply, in_flight, is_exhausted };
        Ok(Arc::new(Self { cap, journal: journal.into(), book: Mutex::new(book) }))
    }

    /// Lets the next that opens it count from nothing, unless another process has it open.
    pub fn close(&self) {
        if self.book().appender.try_lock().is_ok() {
            let _ = fs::remove_file(&self.journal);
        }
    }

    /// Without opening it.
    pub fn spent_in(journal: &Path) -> Result<f64> {
        match fs::read(journal) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(0.0),
            read => Ok(costs(&read.at(journal)?).fold(0.0, |sum, cost| sum + cost)),
        }
    }

    pub fn spent(&self) -> f64 {
        self.book().spent
    }

    pub fn is_exhausted(&self) -> bool {
        let book = self.book();
        book.is_exhausted || !book.covers(self.cap, 1)
    }

    /// With what other processes have added to the journal.
    fn book(&self) -> MutexGuard<'_, Book> {
        let mut guard = self.book.lock().unwrap_or_else(PoisonError::into_inner);
        let book = &mut *guard;
        let _ = book.reader.read_to_end(&mut book.unread);
        let partial =
            book.unread.split_off(book.unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        costs(&std::mem::replace(&mut book.unread, partial)).for_each(|cost| book.count(cost));
        guard
    }
}

impl Book {
    fn count(&mut self, cost: f64) {
        (self.spent, self.dearest_reply) = (self.spent + cost, self.dearest_reply.max(cost));
    }

    fn covers(&self, cap: Option<f64>, replies: u32) -> bool {
        cap.is_none_or(|cap| self.spent < cap && self.spent + self.dearest_reply * f64::from(replies) <= cap)
    }
}

/// A line that a power cut or a full disk tore is left out, but not the one that was appended to it.
fn costs(journal: &[u8]) -> impl Iterator<Item = f64> {
    let payment =
        |line: &[u8]| serde_json::from_slice::<Payment>(&line[memchr::memmem::rfind(line, b"{\"format\"")?..]).ok();
    journal.split(|byte| *byte == b'\n').filter_map(payment).map(|payment| payment.cost_usd)
}

impl Budget {
    pub fn new(prices: Prices, accounts: Vec<Arc<Account>>, on_payment: impl Fn(f64) + Send + Sync + 'static) -> Self {
        Self { prices, accounts, on_payment: Box::new(on_payment) }
    }

    pub fn is_capped(&self) -> bool {
        self.accounts.iter().any(|account| account.cap.is_some())
    }

    pub fn exhausted(&self) -> Option<&Account> {
        self.accounts.iter().find(|account| account.is_exhausted()).map(|account| &**account)
    }

    /// Sets aside the cost of the dearest reply so far, unless that could pass a cap.
    pub(crate) fn reserve(&self) -> bool {
        let mut books = Vec::from_iter(self.accounts.iter().map(|account| (account.cap, account.book())));
        for (cap, book) in &mut books {
            if !book.covers(*cap, book.in_flight + 1) {
                book.is_exhausted = true;
                return false;
            }
        }
        books.iter_mut().for_each(|(_, book)| book.in_flight += 1);
        true
    }

    /// For a call that no gateway saw.
    pub fn charge(&self, call: &Call) {
        self.accounts.iter().for_each(|account| account.book().in_flight += 1);
        self.settle(call.cost(&self.prices).map(|cost| (call, cost)));
    }

    /// Ends a reservation.
    pub(crate) fn settle(&self, paid: Option<(&Call, f64)>) {
        let line = paid.map(|(call, cost_usd)| {
            (self.on_payment)(cost_usd);
            let payment = Payment { format: JOURNAL_FORMAT, at: Timestamp::now(), call: call.clone(), cost_usd };
            (serde_json::to_string(&payment).expect("it has string keys") + "\n", cost_usd)
        });
        for account in &self.accounts {
            let mut book = account.book();
            book.in_flight -= 1;
            // On a full disk the cap still holds for this process.
            if let Some((_, cost)) = line.as_ref().filter(|(line, _)| book.appender.write_all(line.as_bytes()).is_err())
            {
                book.count(*cost);
            }
        }
    }
}
