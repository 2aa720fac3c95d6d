use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Bytes, Map, Set, UnknownFields};
use crate::protocol::{Decode, DecodeError, Encode, Protocol, Reader, Type, Writer};

impl<K: Serialize, V: Serialize> Serialize for Map<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self)
    }
}

impl<'de, K: Deserialize<'de> + Eq + Hash, V: Deserialize<'de>> Deserialize<'de> for Map<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(PhantomData))
    }
}

struct Entries<K, V>(PhantomData<(K, V)>);

impl<'de, K: Deserialize<'de> + Eq + Hash, V: Deserialize<'de>> Visitor<'de> for Entries<K, V> {
    type Value = Map<K, V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Map<K, V>, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect()
    }
}

impl<T: Serialize> Serialize for Set<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self)
    }
}

impl<'de, T: Deserialize<'de> + Eq + Hash> Deserialize<'de> for Set<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from_iter)
    }
}

/// As the bytes of a struct that has only these fields, in the compact protocol.
impl Serialize for UnknownFields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Protocol::Compact.serialize(&Bare(self.clone())).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for UnknownFields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Bare(fields) = Protocol::Compact.deserialize(&Bytes::deserialize(deserializer)?).map_err(Error::custom)?;
        Ok(fields)
    }
}

struct Bare(UnknownFields);

impl Encode for Bare {
    const TYPE: Type = Type::Struct;

    fn encode<W: Writer>(&self, writer: &mut W) {
        writer.write_struct().unknown(&self.0).finish();
    }
}

impl Decode for Bare {
    fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError> {
        let mut fields = UnknownFields::new();
        reader.read_struct("unknown fields", |reader, field| fields.read(reader, field))?;
        Ok(Self(fields))
    }
}
