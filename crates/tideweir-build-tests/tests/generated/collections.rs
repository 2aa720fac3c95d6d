//! `Map` and `Set`, against the standard library's.

use std::collections::HashMap;

use tideweir_thrift::{Map, Protocol, Set};

#[test]
fn a_map_behaves_like_a_hash_map_at_every_size() {
    let mut random = fastrand::Rng::with_seed(3);
    for keys in [4, 12, 300] {
        let (mut map, mut model) = (Map::new(), HashMap::new());
        for step in 0..5000 {
            let key = random.i32(0..keys);
            match random.u8(..100) {
                0 => {
                    map.retain(|held, _| *held > key);
                    model.retain(|held, _| *held > key);
                }
                1..40 => assert_eq!(map.remove(&key), model.remove(&key)),
                40..50 => assert_eq!(map.get_or_insert_with(key, || step), model.entry(key).or_insert(step)),
                _ => assert_eq!(map.insert(key, step), model.insert(key, step)),
            }
            let key = random.i32(0..keys);
            assert_eq!((map.len(), map.get(&key)), (model.len(), model.get(&key)));
        }
        assert_eq!(map, model.into());
    }
}

#[test]
fn order_is_kept_but_does_not_affect_equality_or_hashing() {
    let (up, down): (Set<i32>, Set<i32>) = ((0..100).collect(), (0..100).rev().collect());
    let read: Set<i32> = Protocol::Binary.deserialize(&Protocol::Binary.serialize(&down)).unwrap();
    assert!(read.into_iter().eq((0..100).rev()));
    assert_eq!(std::collections::HashSet::from([up, down]).len(), 1);
}

/// It would not finish if anything were quadratic.
#[test]
fn a_large_set_with_duplicates_is_read() {
    let elements: Vec<i64> = (0..400_000).map(|n| (n / 2) << 32).collect();
    let set: Set<i64> = Protocol::Binary.deserialize(&Protocol::Binary.serialize(&elements)).unwrap();
    assert_eq!(set.len(), 200_000);
    assert!(elements.iter().all(|element| set.contains(element)));
}
