use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tideweir::client::{Endpoint, Watch};
use tideweir::net::Address;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::board::{Board, Record};
use crate::names::{Names, Resolver};
use crate::pulse::first_from;
use crate::watcher::{Assignment, Verdict};
use crate::{Probe, Shard, Status};

const MOST_SLOTS: u128 = 500;

/// Keeps one task running for each target in the source.
pub(crate) struct Roster {
    board: Arc<Board>,
    source: Watch,
    probe: Probe,
    shard: Shard,
    names: Names,
    slots: Slots,
    members: HashMap<Arc<str>, Member>,
    _pulse: Task,
}

struct Member {
    record: Record,
    slot: usize,
    task: Task,
}

impl Roster {
    pub(crate) fn new(board: Arc<Board>, source: Watch, probe: Probe, shard: Shard, resolver: Resolver) -> Self {
        let slots = Slots::new(board.rules.interval, board.pulse.tick);
        let _pulse = Task(tokio::spawn(board.pulse.clone().run()));
        Self { board, source, probe, shard, names: Names::new(resolver), slots, members: HashMap::new(), _pulse }
    }

    pub(crate) fn board(&self) -> &Arc<Board> {
        &self.board
    }

    pub(crate) async fn follow(mut self) {
        loop {
            match self.source.next().await {
                Ok(endpoints) => {
                    self.update(endpoints);
                    tracing::info!("the list has changed; watching {} targets", self.members.len());
                }
                Err(error) => {
                    tracing::warn!("keeping the last list of targets: {error}");
                    self.board.list_is_stale(error);
                }
            }
        }
    }

    /// Waits for tasks that end with their first verdict.
    pub(crate) async fn finish(mut self) -> Status {
        for member in self.members.values_mut() {
            // If a probe's own code panicked, its target is left unknown.
            let _ = (&mut member.task.0).await;
        }
        self.board.status()
    }

    /// Targets that stay keep their state, their connection and their place in the schedule.
    pub(crate) fn update(&mut self, endpoints: Vec<Endpoint>) {
        let named = endpoints.into_iter().map(|endpoint| (name_of(&endpoint), endpoint));
        let wanted: Vec<_> = named.filter(|(name, _)| self.shard.has(name)).collect();
        let staying = wanted.iter().filter_map(|(name, _)| self.members.remove_entry(name)).collect();
        for (name, leaving) in std::mem::replace(&mut self.members, staying) {
            self.slots.vacate(leaving.slot);
            self.board.forget(&name);
        }
        self.names.forget_unused();

        let (now, mut records) = (Instant::now(), Vec::with_capacity(wanted.len()));
        self.members.reserve(wanted.len().saturating_sub(self.members.len()));
        let mut unlisted: HashMap<_, _> =
            self.members.iter().map(|(name, it)| (name.clone(), it.record.clone())).collect();
        for (name, endpoint) in wanted {
            if self.members.contains_key(&name) {
                records.extend(unlisted.remove(&name));
            } else {
                let member = self.admit(name.clone(), endpoint, now);
                records.push(member.record.clone());
                self.members.insert(name, member);
            }
        }
        self.board.list(records.into());
    }

    fn admit(&mut self, name: Arc<str>, endpoint: Endpoint, now: Instant) -> Member {
        let (slot, phase) = self.slots.occupy();
        let due = first_from(self.board.pulse.epoch + phase, self.board.rules.interval, now);
        let host = if let Address::Host(host, _) = endpoint.address() { Some(self.names.get(host)) } else { None };
        let verdict = Verdict::new(name, self.board.pulse.lost(now));
        let record = verdict.record().clone();
        let task = self.probe.spawn(Assignment { board: self.board.clone(), endpoint, host, verdict, due });
        Member { record, slot, task: Task(task) }
    }
}

/// The address, with a host name in one case, so that two spellings are one target.
fn name_of(endpoint: &Endpoint) -> Arc<str> {
    match endpoint.address() {
        address @ Address::Host(..) => address.to_string().to_ascii_lowercase().into(),
        address => address.to_string().into(),
    }
}

/// The moments in an interval at which probes start.
struct Slots {
    width: Duration,
    occupants: Vec<usize>,
    /// Each slot is far from those before it here, so that a small fleet is spread out too.
    preference: Vec<usize>,
}

impl Slots {
    fn new(interval: Duration, tick: Duration) -> Self {
        let count = (interval.as_nanos() / tick.as_nanos()).clamp(1, MOST_SLOTS) as usize;
        let mut preference: Vec<_> = (0..count).collect();
        preference.sort_by_key(|slot| slot.reverse_bits());
        Self { width: interval / count as u32, occupants: vec![0; count], preference }
    }

    /// Takes a place in the emptiest slot, and returns that with its offset in the interval.
    fn occupy(&mut self) -> (usize, Duration) {
        let slot = self.preference.iter().copied().min_by_key(|&slot| self.occupants[slot]).unwrap_or(0);
        self.occupants[slot] += 1;
        (slot, self.width * (slot as u32 + 1))
    }

    fn vacate(&mut self, slot: usize) {
        self.occupants[slot] -= 1;
    }
}

/// A task that ends when this is dropped.
struct Task(JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
