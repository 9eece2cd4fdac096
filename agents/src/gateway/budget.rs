//! The money that all the attempts of an evaluation share.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Call;
use crate::Prices;

/// Is told of each metered reply and its cost, so that spending outlives the process.
pub type Journal = Box<dyn Fn(&Call, f64) + Send + Sync>;

pub struct Budget {
    pub prices: Prices,
    pub cap: Option<f64>,
    journal: Journal,
    account: Mutex<Account>,
}

#[derive(Default)]
struct Account {
    spent: f64,
    dearest_reply: f64,
    in_flight: u32,
    is_exhausted: bool,
}

impl Budget {
    /// `paid` is the cost of each reply in earlier runs.
    pub fn new(prices: Prices, cap: Option<f64>, paid: &[f64], journal: Journal) -> Self {
        let (spent, dearest_reply) = paid.iter().fold((0.0, 0.0), |(sum, most), cost| (sum + cost, cost.max(most)));
        Self { prices, cap, journal, account: Mutex::new(Account { spent, dearest_reply, ..Account::default() }) }
    }

    pub fn spent(&self) -> f64 {
        self.account().spent
    }

    pub fn is_exhausted(&self) -> bool {
        let account = self.account();
        account.is_exhausted || !self.covers(&account, 1)
    }

    /// Sets aside the cost of the dearest reply so far, unless that could pass the cap.
    pub(super) fn reserve(&self) -> bool {
        let mut account = self.account();
        let fits = self.covers(&account, account.in_flight + 1);
        account.in_flight += u32::from(fits);
        account.is_exhausted |= !fits;
        fits
    }

    /// Ends a reservation, and returns what was paid.
    pub(super) fn settle(&self, call: Option<&Call>) -> f64 {
        let cost =
            call.and_then(|call| call.cost(&self.prices).inspect(|cost| (self.journal)(call, *cost))).unwrap_or(0.0);
        let mut account = self.account();
        account.in_flight -= 1;
        account.spent += cost;
        account.dearest_reply = account.dearest_reply.max(cost);
        cost
    }

    fn covers(&self, account: &Account, replies: u32) -> bool {
        let at_worst = account.spent + account.dearest_reply * f64::from(replies);
        self.cap.is_none_or(|cap| account.spent < cap && at_worst <= cap)
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
