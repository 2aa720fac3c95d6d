//! Which backend takes a call.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::backend::Backend;
use super::{BackendStats, Endpoint};
use crate::codec::ClientCodec;

const FIRST_EJECTION: Duration = Duration::from_secs(5);
const LONGEST_EJECTION: Duration = Duration::from_secs(300);
/// After this long in service, earlier ejections are forgotten.
const FORGIVEN_AFTER: Duration = Duration::from_secs(60);
/// Each comparison that a backend loses makes it look this much better, so that a slow one is tried again in the end.
const FADE: f64 = 0.98;

pub(super) struct Balancer<C: ClientCodec> {
    members: Vec<Member<C>>,
    eject_after: u32,
    random: fastrand::Rng,
}

struct Member<C: ClientCodec> {
    backend: Arc<Backend<C>>,
    hash: u64,
    /// What stands for it in [`Tried`].
    bit: u64,
    discount: f64,
    ejected: bool,
    /// When its latest ejection ends or ended, and how many have followed each other.
    returns_at: Option<Instant>,
    ejections: u32,
}

/// The backends that a call has been to. In a large fleet several share a bit, so a few more are avoided.
#[derive(Default)]
pub(super) struct Tried(AtomicU64);

impl Tried {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.load(Relaxed) == 0
    }
}

impl<C: ClientCodec> Balancer<C> {
    pub(super) fn new(eject_after: u32) -> Self {
        Self { members: Vec::new(), eject_after, random: fastrand::Rng::new() }
    }

    /// Replaces the list. Backends that stay keep their connections and their record; the others finish their calls.
    pub(super) fn update(&mut self, endpoints: Vec<Endpoint>, mut make: impl FnMut(Endpoint) -> Arc<Backend<C>>) {
        let mut known: HashMap<_, _> = self.members.drain(..).map(|old| (old.backend.endpoint.clone(), old)).collect();
        for (index, endpoint) in endpoints.into_iter().enumerate() {
            let member = known.remove(&endpoint).unwrap_or_else(|| Member::new(make(endpoint)));
            self.members.push(Member { bit: 1 << (index % 64), ..member });
        }
    }

    pub(super) fn backends(&self) -> impl Iterator<Item = &Arc<Backend<C>>> {
        self.members.iter().map(|member| &member.backend)
    }

    pub(super) fn stats(&self) -> Vec<BackendStats> {
        let now = Instant::now();
        self.members
            .iter()
            .map(|member| BackendStats { ejected: member.is_out(now), ..member.backend.stats() })
            .collect()
    }

    pub(super) fn has_untried(&self, tried: &Tried) -> bool {
        self.members.iter().any(|member| tried.0.load(Relaxed) & member.bit == 0)
    }

    /// Picks a backend and adds it to `tried`. If none is both healthy and untried, it settles for less.
    #[inline]
    pub(super) fn pick(&mut self, key: Option<u64>, tried: &Tried) -> Option<Arc<Backend<C>>> {
        let avoided = tried.0.load(Relaxed);
        let index = match self.members.len() {
            0 => return None,
            1 => 0,
            _ => [(avoided, true), (0, true), (avoided, false), (0, false)].into_iter().find_map(|wish| match key {
                Some(key) => self.owner(key, wish),
                None => self.better_of_two(wish),
            })?,
        };
        tried.0.store(avoided | self.members[index].bit, Relaxed);
        Some(self.members[index].backend.clone())
    }

    /// Rendezvous hashing: when a backend comes or goes, only its own keys move, and they spread evenly.
    fn owner(&mut self, key: u64, wish: Wish) -> Option<usize> {
        let mut best = None;
        for index in 0..self.members.len() {
            let candidate = Some((mix(key ^ self.members[index].hash), index));
            if candidate > best && self.suits(index, wish) {
                best = candidate;
            }
        }
        best.map(|(_, index)| index)
    }

    fn better_of_two(&mut self, wish: Wish) -> Option<usize> {
        let first = self.draw(wish, None)?;
        let Some(second) = self.draw(wish, Some(first)) else { return Some(first) };
        let [a, b] = [&self.members[first], &self.members[second]];
        let (a_weight, b_weight) = a.backend.health.weight().zip(b.backend.health.weight()).unwrap_or((1.0, 1.0));
        let (winner, loser) = if a.cost(a_weight) <= b.cost(b_weight) { (first, second) } else { (second, first) };
        self.members[winner].discount = 1.0;
        self.members[loser].discount *= FADE;
        Some(winner)
    }

    fn draw(&mut self, wish: Wish, except: Option<usize>) -> Option<usize> {
        let len = self.members.len();
        // Scanning alone would favour whichever follows a backend that is out.
        let draws = [(); 3].map(|()| self.random.usize(..len));
        let scan = (draws[2]..len).chain(0..draws[2]);
        draws.into_iter().chain(scan).find(|&index| Some(index) != except && self.suits(index, wish))
    }

    fn suits(&mut self, index: usize, (avoided, must_be_healthy): Wish) -> bool {
        self.members[index].bit & avoided == 0
            && (!must_be_healthy || (self.is_in_service(index) && !self.members[index].backend.is_down()))
    }

    /// Also ejects the backend, or lets it back, if that is due.
    fn is_in_service(&mut self, index: usize) -> bool {
        let member = &mut self.members[index];
        if !member.ejected && (self.eject_after == 0 || member.backend.health.streak() < self.eject_after) {
            return true;
        }
        let now = Instant::now();
        if member.ejected {
            if !member.is_out(now) {
                member.ejected = false;
                // It is on probation: one more failure ejects it again.
                member.backend.health.restart(self.eject_after - 1);
            }
        } else if self.members.iter().filter(|member| member.is_out(now)).count() < self.members.len() / 2 {
            self.members[index].eject(now, self.random.f64());
        }
        !self.members[index].ejected
    }
}

/// The backends to avoid, and whether only healthy ones will do.
type Wish = (u64, bool);

impl<C: ClientCodec> Member<C> {
    fn new(backend: Arc<Backend<C>>) -> Self {
        let hash = stable_hash(backend.endpoint.address().to_string().as_bytes());
        Self { backend, hash, bit: 0, discount: 1.0, ejected: false, returns_at: None, ejections: 0 }
    }

    fn cost(&self, weight: f64) -> f64 {
        weight * (self.backend.load() + 1) as f64 * self.discount
    }

    fn is_out(&self, now: Instant) -> bool {
        self.ejected && self.returns_at.is_some_and(|at| now < at)
    }

    fn eject(&mut self, now: Instant, jitter: f64) {
        let relapsed = self.returns_at.is_some_and(|at| now < at + FORGIVEN_AFTER);
        self.ejections = if relapsed { (self.ejections + 1).min(16) } else { 0 };
        let rest = (FIRST_EJECTION * (1 << self.ejections)).min(LONGEST_EJECTION / 2).mul_f64(1.0 + jitter);
        tracing::warn!("ejecting {} for {rest:.0?} after repeated failures", self.backend.endpoint);
        self.ejected = true;
        self.returns_at = Some(now + rest);
    }
}

/// FNV-1a, mixed. Unlike the standard library's hash, it is the same in every process and every release.
pub(super) fn stable_hash(bytes: &[u8]) -> u64 {
    mix(bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)))
}

/// The finaliser of SplitMix64.
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
