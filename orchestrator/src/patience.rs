//! How long an unattended run waits out an outage.

use std::time::{Duration, Instant};

use retro_store::Store;

const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// Passes that paid for work and finished none. An outage that strikes in mid-attempt must not drain the account.
const MOST_WASTED_PASSES: u32 = 3;
/// With this much free, it was another disk that was full, or this one has been cleared.
const AMPLE_SPACE: u64 = 1 << 30;
const NOTABLE_SPACE: u64 = 1 << 20;
const DISK_POLL: Duration = Duration::from_millis(500);

pub(crate) struct Patience {
    whole: Duration,
    /// When the outage began. Progress makes it a new one.
    since: Option<Instant>,
    wasted_passes: u32,
}

impl Patience {
    pub fn new(whole: Duration) -> Self {
        Self { whole, since: None, wasted_passes: 0 }
    }

    pub fn is_left(&self) -> bool {
        !self.left().is_zero() && self.wasted_passes < MOST_WASTED_PASSES
    }

    /// The wait after a pass that an outage ended. It grows with the outage.
    pub fn pause_after(&mut self, has_progressed: bool, has_spent: bool, shortest: Duration) -> Duration {
        if has_progressed {
            (self.since, self.wasted_passes) = (None, 0);
        } else if has_spent {
            self.wasted_passes += 1;
        }
        let lasted = self.since.get_or_insert_with(Instant::now).elapsed();
        lasted.clamp(shortest, LONGEST_PAUSE).min(self.left())
    }

    /// Returns whether there came to be more space than `free`. To try again before that would lose the same work again.
    pub async fn wait_for_space(&self, store: &Store, free: u64) -> bool {
        while store.free_bytes().is_ok_and(|now| now < AMPLE_SPACE.min(free + NOTABLE_SPACE)) {
            if self.left().is_zero() {
                return false;
            }
            tokio::time::sleep(DISK_POLL).await;
        }
        true
    }

    fn left(&self) -> Duration {
        self.whole.saturating_sub(self.since.map_or(Duration::ZERO, |since| since.elapsed()))
    }
}
