//! The settings as they are written.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use serde::de::value::{SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use tideweir::net::Address;
use tideweir_thrift::{Protocol, Transport};
use toml::Spanned;

use crate::mistake::Mistake;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: List<Parsed<Address>>,
    pub share: bool,
    pub idle_timeout: Option<Spanned<Time>>,
    pub max_message_mib: Option<NonZeroU16>,
    pub memory_budget_mib: Option<NonZeroU16>,
    pub linger: Option<Time>,
    pub idl: Option<Spanned<List<PathBuf>>>,
    pub include: List<PathBuf>,
    pub oneway: List<String>,
    pub tls: Option<Spanned<ListenTls>>,
    pub backends: BTreeMap<Spanned<String>, GroupConfig>,
    pub routes: Vec<Spanned<RouteConfig>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListenTls {
    pub cert: PathBuf,
    pub key: Option<PathBuf>,
    pub client_ca: Option<PathBuf>,
}

/// Servers that stand in for each other.
#[derive(Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GroupConfig {
    pub addresses: Option<Spanned<List<String>>>,
    pub file: Option<Spanned<PathBuf>>,
    pub etcd: Option<Spanned<String>>,
    pub etcd_tls: Option<Spanned<BackendTls>>,
    pub refresh: Option<Spanned<Time>>,
    pub transport: Option<Spanned<Parsed<Transport>>>,
    pub protocol: Option<Parsed<Protocol>>,
    pub http_path: Option<Spanned<String>>,
    pub tls: Option<Spanned<BackendTls>>,
    pub connect_timeout: Option<Spanned<Time>>,
    pub max_connections: Option<NonZeroUsize>,
    pub eject_after: Option<u32>,
    pub max_in_flight: Option<Spanned<NonZeroUsize>>,
    pub max_wait: Option<Spanned<Time>>,
    pub timeout: Option<Spanned<Time>>,
    pub retries: Option<Spanned<u32>>,
    pub idempotent: Option<Spanned<List<String>>>,
    pub hedge: Option<Spanned<bool>>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BackendTls {
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub server_name: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteConfig {
    pub service: Option<String>,
    pub method: Option<Spanned<List<String>>>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub strip_service: bool,
    pub to: Spanned<String>,
}

/// A value that is written as text.
#[derive(Clone, Copy, PartialEq)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.trim().parse().map(Self).map_err(de::Error::custom)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Time(pub Duration);

impl Time {
    /// For the settings where zero would stop all traffic.
    pub fn positive(time: &Option<Spanned<Self>>) -> Result<Option<Duration>, Mistake> {
        match time {
            Some(time) if time.get_ref().0.is_zero() => Err(Mistake::at(time, "a timeout or a wait cannot be zero")),
            _ => Ok(time.as_ref().map(|time| time.get_ref().0)),
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let time = String::deserialize(deserializer).ok().and_then(|text| humantime::parse_duration(&text).ok());
        time.map(Self)
            .ok_or_else(|| de::Error::custom(r#"write a time with its unit, in quotes, as in "50ms" or "2s""#))
    }
}

/// One string, or an array of them.
#[derive(PartialEq)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListVisitor(PhantomData)).map(Self)
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or an array of strings")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(vec![T::deserialize(StrDeserializer::new(text))?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items))
    }
}
