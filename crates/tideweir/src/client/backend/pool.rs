//! Which connection takes a call, and when to open another. Nothing here waits.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use tokio::time::Instant;

use super::pace::Pace;
use crate::client::call::{Expects, Outgoing};
use crate::client::connection::{Load, Offered, Report};
use crate::client::limit::Limit;
use crate::client::method::{Method, Methods};
use crate::client::{Connection, Error, Options, Pipelining};
use crate::codec::ClientCodec;

/// How many busy connections are compared, and how many a quick backend gets so that calls need not share at all.
const CHOICES: usize = 8;
/// Dials in progress at once, to a backend that is known to be up and to need them.
const PARALLEL_DIALS: usize = 32;
/// The calls on one connection to a backend that replies in any order. More would use only one of its threads.
const REORDERING_DEPTH: usize = 256;
const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);

pub(super) struct Pool<C: ClientCodec> {
    /// By the order of opening.
    pub(super) connections: BTreeMap<u64, Connection<C>>,
    pub(super) opened: u64,
    /// Those that were idle when last heard of. The oldest is used first, so that a surplus times out.
    idle: BTreeSet<u64>,
    /// The one that took the last call.
    current: Option<Connection<C>>,
    cursor: u64,
    /// That of the last call offered, which stands for those that wait behind it.
    method: Method,
    pub(super) sessions: usize,
    pub(super) in_flight: usize,
    pub(super) pace: Pace,
    pipelines: bool,

    pub(super) dialing: usize,
    /// A call found no connection that suits it, and none has come free since.
    pub(super) saturated: bool,
    /// There is no connection, and the dial in progress is getting no answer.
    pub(super) is_silent: bool,
    wants_spare: bool,
    pub(super) outage: Option<Outage>,

    /// The newest connection that has had a reply, and the newest whose first call has waited suspiciously long.
    newest_served: u64,
    newest_unserved: u64,
}

/// Dials that have failed since the backend last served a call.
pub(super) struct Outage {
    pub(super) error: Error,
    pub(super) retry_at: Instant,
    failures: u32,
}

impl<C: ClientCodec> Pool<C> {
    pub(super) fn new() -> Self {
        Self {
            connections: BTreeMap::new(),
            opened: 0,
            idle: BTreeSet::new(),
            current: None,
            cursor: 0,
            method: Method::default(),
            sessions: 0,
            in_flight: 0,
            pace: Pace::default(),
            pipelines: true,
            dialing: 0,
            saturated: false,
            is_silent: false,
            wants_spare: false,
            outage: None,
            newest_served: 0,
            newest_unserved: 0,
        }
    }

    /// How many calls may share a connection while another could be opened instead.
    #[inline]
    pub(super) fn depth(&self, options: &Options) -> usize {
        match options.pipelining {
            _ if !self.pipelines => 1,
            Pipelining::Auto if self.pace.reorders => REORDERING_DEPTH,
            Pipelining::Auto => self.pace.depth(self.method),
            Pipelining::Always => options.connection_calls.high,
            Pipelining::Never => 1,
        }
    }

    /// Gives the call to a connection, unless it should wait.
    #[inline]
    pub(super) fn place(&mut self, call: &Outgoing<'_, C>, limit: Limit, options: &Options) -> Offered<C> {
        if self.in_flight >= options.max_in_flight {
            return None;
        }
        let any_order = self.pace.reorders || options.pipelining == Pipelining::Always;
        let sharing = match (any_order, call.expects) {
            (_, Expects::Parts) => Sharing::Never,
            (false, _) => Sharing::InOrder { quick: self.pace.quick },
            (true, Expects::Nothing) => Sharing::Barrier,
            (true, _) => Sharing::AnyOrder,
        };
        self.method = call.method;
        let depth = self.depth(options);
        let suits = |load: Load| sharing.allows(&load, depth, load.gathering);
        let offered = self.current.as_ref().and_then(|current| current.offer(call, limit, suits));
        let offered = offered.or_else(|| self.place_elsewhere(call, limit, options, sharing));
        self.saturated |= offered.is_none();
        self.in_flight += usize::from(matches!(offered, Some(Ok(_))));
        offered
    }

    fn place_elsewhere(
        &mut self,
        call: &Outgoing<'_, C>,
        limit: Limit,
        options: &Options,
        sharing: Sharing,
    ) -> Offered<C> {
        let (serial, taken) = loop {
            let Some(idle) = self.idle.pop_first() else {
                let busy = self.least_busy(options, sharing)?;
                break (busy, self.connections[&busy].offer(call, limit, |_| true)?);
            };
            if let Some(taken) = self.connections[&idle].offer(call, limit, |load| load.in_flight == 0) {
                // A call that was rejected leads to no report, which is what would list the connection again.
                self.idle.extend(taken.is_err().then_some(idle));
                break (idle, taken);
            }
        };
        if sharing != Sharing::Barrier {
            self.current = Some(self.connections[&serial].clone());
        }
        Some(taken)
    }

    /// A busy connection that is better than waiting for a new one.
    fn least_busy(&mut self, options: &Options, sharing: Sharing) -> Option<u64> {
        let (now, depth, tolerance) = (Instant::now(), self.depth(options), self.pace.tolerance());
        let can_grow = self.connections.len() + self.sessions < options.max_connections
            && self.outage.as_ref().is_none_or(|outage| outage.retry_at <= now);
        if !self.pipelines || sharing == Sharing::Never || (can_grow && depth == 1) {
            return None;
        }
        let silence = |load: &Load| load.busy_since.map_or(Duration::ZERO, |since| now - since);
        let rotated = self.connections.range((Excluded(self.cursor), Unbounded));
        let (serial, _) = (rotated.chain(self.connections.range(..=self.cursor)))
            .filter_map(|(&serial, connection)| Some((serial, connection.load()?)))
            .filter(|(_, load)| !can_grow || sharing.allows(load, depth, silence(load) <= tolerance))
            .take(CHOICES)
            .inspect(|&(serial, _)| self.cursor = serial)
            .min_by_key(|(_, load)| (silence(load) + tolerance).saturating_mul(load.in_flight as u32))?;
        // The call ahead may be the rare slow one, so next time there should be an idle connection.
        self.wants_spare = can_grow && matches!(sharing, Sharing::InOrder { .. }) && self.connections.len() < CHOICES;
        Some(serial)
    }

    /// Decides how many dials to start for `waiting` calls, and when, and counts them as started.
    pub(super) fn plan_dials(&mut self, waiting: usize, options: &Options, now: Instant) -> (usize, Instant) {
        let blocked =
            if self.saturated { waiting.min(options.max_in_flight.saturating_sub(self.in_flight)) } else { 0 };
        let depth = self.depth(options);
        let wanted = blocked.div_ceil(depth).max(std::mem::take(&mut self.wants_spare).into());
        if wanted == 0 {
            return (0, now);
        }
        let (parallel, at) = match &self.outage {
            Some(outage) if self.connections.is_empty() || now < outage.retry_at => (1, outage.retry_at),
            _ if self.connections.is_empty() || depth > 1 => (1, now),
            _ => match self.pace.in_doubt_until(self.method, now) {
                Some(doubt_ends) if self.pipelines => (1, doubt_ends),
                _ => (PARALLEL_DIALS, now),
            },
        };
        let room = options.max_connections.saturating_sub(self.connections.len() + self.sessions);
        let count = wanted.min(parallel).min(room).saturating_sub(self.dialing);
        self.dialing += count;
        (count, at)
    }

    /// Why there is no connection, if dials have been failing.
    pub(super) fn total_outage(&self) -> Option<&Outage> {
        self.outage.as_ref().filter(|_| self.connections.is_empty())
    }

    /// Adds the connection whose serial is `opened`.
    pub(super) fn add(&mut self, connection: Connection<C>, in_flight: usize) {
        self.pipelines = connection.pipelines();
        self.connections.insert(self.opened, connection);
        self.idle.insert(self.opened);
        self.in_flight += in_flight;
        self.saturated = false;
    }

    /// Starts or lengthens the backoff. Dials that fail together count once.
    pub(super) fn dial_failed(&mut self, error: Error, now: Instant) -> bool {
        let failures = match &self.outage {
            Some(outage) if now < outage.retry_at => return false,
            Some(outage) => outage.failures.saturating_add(1),
            None => 1,
        };
        let backoff = (FIRST_BACKOFF * (1 << (failures - 1).min(16))).min(LONGEST_BACKOFF);
        let retry_at = now + backoff.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.outage = Some(Outage { error, retry_at, failures });
        true
    }

    /// Takes in a connection's report, and returns how many waiting calls may now find room.
    pub(super) fn hear(&mut self, serial: u64, report: &Report, load: Option<Load>, options: &Options) -> usize {
        self.in_flight -= report.finished as usize;
        if report.successes + report.refusals > 0 && serial > self.newest_served {
            self.newest_served = serial;
            self.outage = None;
        }
        if report.closed {
            self.remove(serial);
        } else if load.is_some_and(|load| load.in_flight == 0) {
            self.idle.insert(serial);
        }
        if report.unserved {
            self.newest_unserved = self.newest_unserved.max(serial);
        }
        if self.newest_unserved > self.newest_served {
            self.free_server_threads();
        }
        let Some(load) = load else { return 1 };
        let room = self.depth(options).saturating_sub(load.in_flight);
        self.saturated &= room == 0;
        room.min(options.max_in_flight.saturating_sub(self.in_flight)).max(1)
    }

    /// A server with a thread for each connection, and no thread left, lets new ones wait until an older one closes.
    fn free_server_threads(&mut self) {
        let newer = self.idle.split_off(&self.newest_unserved);
        for serial in std::mem::replace(&mut self.idle, newer) {
            let is_idle = |connection: &&Connection<C>| connection.load().is_some_and(|load| load.in_flight == 0);
            if let Some(connection) = self.connections.get(&serial).filter(is_idle) {
                connection.retire("the server is not serving newer connections");
            }
        }
    }

    fn remove(&mut self, serial: u64) {
        self.connections.remove(&serial);
        self.idle.remove(&serial);
        self.current = None;
        if self.newest_unserved == serial {
            self.newest_unserved = 0;
        }
        if self.connections.is_empty() {
            // Whatever answers next may be another kind of server.
            self.pace.reorders = false;
        }
    }

    /// Gives a session a place under the cap, at the expense of a pooled connection if need be.
    pub(super) fn admit_session(&mut self, options: &Options) -> bool {
        if self.sessions >= options.max_connections {
            return false;
        }
        self.sessions += 1;
        if self.connections.len() + self.dialing + self.sessions > options.max_connections {
            let idle = self.idle.pop_last().and_then(|serial| self.connections.get(&serial));
            if let Some(spare) = idle.or_else(|| self.connections.values().rfind(|open| !open.is_closed())) {
                spare.retire("a session needed its place");
            }
        }
        true
    }
}

/// What a call risks by joining others on a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sharing {
    /// It waits for those before it.
    InOrder {
        quick: Methods,
    },
    AnyOrder,
    /// It is oneway. A server may run it alone, so later calls would wait for the slowest of those before it.
    Barrier,
    /// Its reply is streamed.
    Never,
}

impl Sharing {
    /// `is_moving` says that the connection is not stuck behind a slow call.
    #[inline]
    fn allows(self, load: &Load, depth: usize, is_moving: bool) -> bool {
        let is_harmless = match self {
            Self::InOrder { quick } => {
                !load.owes_replies || (load.answered && is_moving && quick.includes(load.methods))
            }
            Self::AnyOrder => true,
            Self::Barrier => !load.owes_replies,
            Self::Never => load.in_flight == 0,
        };
        load.in_flight < depth && is_harmless
    }
}
