//! The states of a run's jobs. There is no I/O here, and one function makes every transition.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use petgraph::graph::{DiGraph, NodeIndex};

use crate::Counts;

pub(crate) type JobId = NodeIndex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// Some inputs are not settled.
    Waiting,
    /// Ready to be looked up in the cache, not known to be stale.
    Ready,
    /// Waits for a slot of its pool.
    Queued,
    Running,
    /// Holds no slot while it waits for a retry, or for another process's claim.
    Parked,
    Ran,
    Cached,
    Failed,
    Blocked,
    Cancelled,
}

impl State {
    fn is_settled(self) -> bool {
        matches!(self, Self::Ran | Self::Cached | Self::Failed | Self::Blocked | Self::Cancelled)
    }

    fn counter(self, counts: &mut Counts) -> &mut u64 {
        match self {
            Self::Running => &mut counts.running,
            Self::Ran => &mut counts.ran,
            Self::Cached => &mut counts.cached,
            Self::Failed => &mut counts.failed,
            Self::Blocked => &mut counts.blocked,
            _ => &mut counts.pending,
        }
    }
}

struct Node {
    state: State,
    pool: &'static str,
    unsettled_inputs: usize,
}

#[derive(Default)]
struct Pool {
    /// The earliest added goes first, which finishes chains of jobs before it begins new ones.
    queue: BTreeSet<JobId>,
    running: usize,
}

/// Edges lead from an input to the job that needs it. A job can name only inputs that exist
/// already, so there are no cycles.
pub(crate) struct Graph {
    dag: DiGraph<Node, ()>,
    ready: VecDeque<JobId>,
    pools: BTreeMap<&'static str, Pool>,
    slots_per_pool: usize,
    counts: Counts,
    unsettled: usize,
}

impl Graph {
    pub fn new(slots_per_pool: usize) -> Self {
        Self {
            dag: DiGraph::new(),
            ready: VecDeque::new(),
            pools: BTreeMap::new(),
            slots_per_pool,
            counts: Counts::default(),
            unsettled: 0,
        }
    }

    pub fn add(&mut self, pool: &'static str, inputs: impl Iterator<Item = JobId>) {
        let id = self.dag.add_node(Node { state: State::Waiting, pool, unsettled_inputs: 0 });
        self.counts.pending += 1;
        self.unsettled += 1;
        for input in inputs {
            self.dag.add_edge(input, id, ());
            self.dag[id].unsettled_inputs += usize::from(!self.dag[input].state.is_settled());
        }
        if self.dag[id].unsettled_inputs == 0 {
            self.set(id, State::Ready);
        }
    }

    pub fn set(&mut self, id: JobId, state: State) {
        let before = std::mem::replace(&mut self.dag[id].state, state);
        debug_assert!(!before.is_settled(), "{before:?} is final");
        *before.counter(&mut self.counts) -= 1;
        *state.counter(&mut self.counts) += 1;

        let pool = self.pools.entry(self.dag[id].pool).or_default();
        match before {
            State::Queued => drop(pool.queue.remove(&id)),
            State::Running => pool.running -= 1,
            _ => {}
        }
        match state {
            State::Ready => self.ready.push_back(id),
            State::Queued => drop(pool.queue.insert(id)),
            State::Running => pool.running += 1,
            _ => {}
        }
        if state.is_settled() {
            self.unsettled -= 1;
            let mut dependants = self.dag.neighbors(id).detach();
            while let Some(dependant) = dependants.next_node(&self.dag) {
                self.dag[dependant].unsettled_inputs -= 1;
                if self.dag[dependant].unsettled_inputs == 0 {
                    self.set(dependant, State::Ready);
                }
            }
        }
    }

    pub fn next_ready(&mut self) -> Option<JobId> {
        self.ready.pop_front()
    }

    /// A queued job whose pool has a free slot.
    pub fn next_admissible(&self) -> Option<JobId> {
        let open = self.pools.values().filter(|pool| pool.running < self.slots_per_pool);
        open.filter_map(|pool| pool.queue.first().copied()).min()
    }

    pub fn next_queued(&self) -> Option<JobId> {
        self.pools.values().find_map(|pool| pool.queue.first().copied())
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn is_settled(&self) -> bool {
        self.unsettled == 0
    }
}
