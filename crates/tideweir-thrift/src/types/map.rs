//! [`Map`] and its iterators.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::LazyLock;
use std::{fmt, iter, mem, ops, slice, vec};

use foldhash::SharedSeed;
use foldhash::quality::SeedableRandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// Up to this many keys, comparing each is quicker than hashing one.
const UNINDEXED: usize = 8;

/// Thrift's `map`: a hash map that keeps its entries in the order of insertion.
///
/// A small map is one flat allocation. A larger one adds an index whose hash is keyed by the operating system's
/// randomness and never shows in the order of entries, so a peer cannot choose keys that collide. Maps are equal
/// whatever their order, and can themselves be keys.
///
/// ```
/// use tideweir_thrift::{Map, Str};
///
/// let mut stock: Map<Str, i32> = [("north".into(), 7)].into();
/// stock.insert("south".into(), 2);
/// assert_eq!(stock["north"], 7);
/// assert_eq!(stock.values().sum::<i32>(), 9);
/// ```
#[derive(Clone)]
pub struct Map<K, V> {
    entries: Vec<(K, V)>,
    /// Positions in `entries`. Boxed, to keep the many small maps small.
    index: Option<Box<HashTable<u32>>>,
}

/// The keys and values of a [`Map`].
pub type Iter<'a, K, V> = iter::Map<slice::Iter<'a, (K, V)>, fn(&'a (K, V)) -> (&'a K, &'a V)>;
/// The keys and mutable values of a [`Map`].
pub type IterMut<'a, K, V> = iter::Map<slice::IterMut<'a, (K, V)>, fn(&'a mut (K, V)) -> (&'a K, &'a mut V)>;

impl<K, V> Map<K, V> {
    /// An empty map.
    #[inline]
    pub const fn new() -> Self {
        Self { entries: Vec::new(), index: None }
    }

    /// An empty map with room for `capacity` entries.
    #[inline]
    pub fn with_capacity(capacity: usize) -> Self {
        Self { entries: Vec::with_capacity(capacity), index: None }
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no entries.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Removes every entry.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.index = None;
    }

    /// The keys and values, in order.
    #[inline]
    pub fn iter(&self) -> Iter<'_, K, V> {
        self.entries.iter().map(|(key, value)| (key, value))
    }

    /// The keys and mutable values, in order.
    #[inline]
    pub fn iter_mut(&mut self) -> IterMut<'_, K, V> {
        self.entries.iter_mut().map(|(key, value)| (&*key, value))
    }

    /// The keys, in order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &K> + DoubleEndedIterator + Clone {
        self.entries.iter().map(|(key, _)| key)
    }

    /// The values, in order.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &V> + DoubleEndedIterator + Clone {
        self.entries.iter().map(|(_, value)| value)
    }

    /// The mutable values, in order.
    pub fn values_mut(&mut self) -> impl ExactSizeIterator<Item = &mut V> + DoubleEndedIterator {
        self.entries.iter_mut().map(|(_, value)| value)
    }

    /// The entries, in order.
    #[inline]
    pub fn as_slice(&self) -> &[(K, V)] {
        &self.entries
    }

    /// What a map of `len` entries allocates. An index has up to 16/7 slots of 5 bytes for each.
    #[inline]
    pub(crate) fn memory_for(len: usize) -> usize {
        len.saturating_mul(size_of::<(K, V)>() + if len > UNINDEXED { 12 } else { 0 })
    }
}

impl<K: Eq + Hash, V> Map<K, V> {
    /// The value for `key`.
    #[inline]
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.position(key).map(|at| &self.entries[at].1)
    }

    /// The mutable value for `key`.
    #[inline]
    pub fn get_mut<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.position(key).map(|at| &mut self.entries[at].1)
    }

    /// Whether there is a value for `key`.
    #[inline]
    pub fn contains_key<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.position(key).is_some()
    }

    /// Sets the value for `key`, and returns the one that it had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.position(&key) {
            Some(at) => Some(mem::replace(&mut self.entries[at].1, value)),
            None => {
                self.push(key, value);
                None
            }
        }
    }

    /// The mutable value for `key`, made with `default` if there is none.
    pub fn get_or_insert_with(&mut self, key: K, default: impl FnOnce() -> V) -> &mut V {
        let at = self.position(&key).unwrap_or_else(|| self.push(key, default()));
        &mut self.entries[at].1
    }

    /// Removes the value for `key`, in constant time: the last entry takes its place.
    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let at = self.position(key)?;
        let (_, value) = self.entries.swap_remove(at);
        if let Some(index) = &mut self.index {
            if let Ok(slot) = index.find_entry(hash(key), |&slot| slot as usize == at) {
                slot.remove();
            }
            let last = self.entries.len();
            if let Some((moved, _)) = self.entries.get(at)
                && let Some(slot) = index.find_mut(hash(moved), |&slot| slot as usize == last)
            {
                *slot = at as u32;
            }
        }
        Some(value)
    }

    /// Keeps only the entries for which `keep` is true, in their order.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        let mut entries = mem::take(self).entries;
        entries.retain_mut(|(key, value)| keep(key, value));
        *self = entries.into();
    }

    #[inline]
    fn position<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        match &self.index {
            None => self.entries.iter().position(|(held, _)| held.borrow() == key),
            Some(index) => {
                index.find(hash(key), |&at| self.entries[at as usize].0.borrow() == key).map(|&at| at as usize)
            }
        }
    }

    /// Appends an entry whose key is new, and returns its position.
    fn push(&mut self, key: K, value: V) -> usize {
        let at = self.entries.len();
        self.entries.push((key, value));
        match &mut self.index {
            Some(index) => {
                let hash_at = |&at: &u32| hash(&self.entries[at as usize].0);
                let slot = u32::try_from(at).expect("a map holds fewer than 2^32 entries");
                index.insert_unique(hash_at(&slot), slot, hash_at);
            }
            None if at == UNINDEXED => self.index = index_of(&self.entries),
            None => {}
        }
        at
    }

    #[cold]
    fn with_repeated_keys(entries: Vec<(K, V)>) -> Self {
        let mut map = Self::new();
        map.extend(entries);
        map
    }
}

/// Builds an index, unless a key is repeated.
fn index_of<K: Eq + Hash, V>(entries: &[(K, V)]) -> Option<Box<HashTable<u32>>> {
    let len = u32::try_from(entries.len()).expect("a map holds fewer than 2^32 entries");
    let mut index = HashTable::with_capacity(entries.len());
    let key_at = |&at: &u32| &entries[at as usize].0;
    for (at, (key, _)) in (0..len).zip(entries) {
        match index.entry(hash(key), |at| key_at(at) == key, |at| hash(key_at(at))) {
            Entry::Vacant(slot) => slot.insert(at),
            Entry::Occupied(_) => return None,
        };
    }
    Some(Box::new(index))
}

#[inline]
fn hash<T: Hash + ?Sized>(value: &T) -> u64 {
    static SEEDS: LazyLock<(u64, SharedSeed)> = LazyLock::new(|| {
        let random = RandomState::new();
        (random.hash_one(0), SharedSeed::from_u64(random.hash_one(1)))
    });
    let (seed, shared) = &*SEEDS;
    SeedableRandomState::with_seed(*seed, shared).hash_one(value)
}

/// Of entries with the same key, the last gives the value.
impl<K: Eq + Hash, V> From<Vec<(K, V)>> for Map<K, V> {
    #[inline]
    fn from(entries: Vec<(K, V)>) -> Self {
        if entries.len() > UNINDEXED {
            return match index_of(&entries) {
                Some(index) => Self { entries, index: Some(index) },
                None => Self::with_repeated_keys(entries),
            };
        }
        let repeats = (1..entries.len()).any(|at| entries[..at].iter().any(|(key, _)| *key == entries[at].0));
        if repeats { Self::with_repeated_keys(entries) } else { Self { entries, index: None } }
    }
}

impl<K: Eq + Hash, V, const N: usize> From<[(K, V); N]> for Map<K, V> {
    fn from(entries: [(K, V); N]) -> Self {
        Vec::from(entries).into()
    }
}

impl<K: Eq + Hash, V, S> From<HashMap<K, V, S>> for Map<K, V> {
    fn from(map: HashMap<K, V, S>) -> Self {
        map.into_iter().collect()
    }
}

impl<K: Eq + Hash, V> From<BTreeMap<K, V>> for Map<K, V> {
    fn from(map: BTreeMap<K, V>) -> Self {
        map.into_iter().collect()
    }
}

impl<K: Eq + Hash, V> FromIterator<(K, V)> for Map<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        let mut map = Self::with_capacity(entries.size_hint().0);
        map.extend(entries);
        map
    }
}

impl<K: Eq + Hash, V> Extend<(K, V)> for Map<K, V> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        for (key, value) in entries {
            self.insert(key, value);
        }
    }
}

impl<K, V> IntoIterator for Map<K, V> {
    type Item = (K, V);
    type IntoIter = vec::IntoIter<(K, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

impl<'a, K, V> IntoIterator for &'a Map<K, V> {
    type Item = (&'a K, &'a V);
    type IntoIter = Iter<'a, K, V>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, K, V> IntoIterator for &'a mut Map<K, V> {
    type Item = (&'a K, &'a mut V);
    type IntoIter = IterMut<'a, K, V>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<K: Eq + Hash + Borrow<Q>, V, Q: Eq + Hash + ?Sized> ops::Index<&Q> for Map<K, V> {
    type Output = V;

    fn index(&self, key: &Q) -> &V {
        self.get(key).expect("no entry has this key")
    }
}

impl<K, V> Default for Map<K, V> {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Eq + Hash, V: PartialEq> PartialEq for Map<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().all(|(key, value)| other.get(key) == Some(value))
    }
}

impl<K: Eq + Hash, V: Eq> Eq for Map<K, V> {}

impl<K: Hash, V: Hash> Hash for Map<K, V> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.entries.iter().map(hash).fold(0, u64::wrapping_add));
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for Map<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}
