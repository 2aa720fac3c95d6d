//! The commands.

use std::collections::HashSet;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tideweir::{Broadcast, Bytes, Connection, Context, Service, Slow};

use crate::{Command, ServerCodec, Value};

const NAMES: [&str; 8] = ["GET", "SET", "DEL", "INCR", "PING", "ECHO", "SUBSCRIBE", "PUBLISH"];

/// The keys and the channels.
#[derive(Debug, Default)]
pub struct Store {
    values: Mutex<HashMap<Box<[u8]>, Bytes>>,
    channels: Arc<Channels>,
}

type Channels = Mutex<HashMap<Box<[u8]>, Broadcast>>;

impl Service for Store {
    type Codec = ServerCodec;

    fn codec(&self, connection: &Connection) -> ServerCodec {
        ServerCodec::new(connection)
    }

    async fn call(&self, cx: &Context, command: Command) -> Option<Value> {
        let mut words = command.words();
        // Redis ignores an empty command.
        let name = words.next()?;
        let Some(name) = NAMES.into_iter().find(|known| known.as_bytes().eq_ignore_ascii_case(name)) else {
            return Some(Value::error(format_args!("unknown command '{}'", name[..name.len().min(64)].escape_ascii())));
        };
        let arguments = words.clone();
        Some(match (name, words.next(), words.next(), words.next()) {
            ("GET", Some(key), None, _) => self.values.lock().get(key).cloned().map_or(Value::Nil, Value::String),
            ("SET", Some(key), Some(value), None) => self.set(key, value),
            ("SET", _, _, Some(_)) => Value::error("SET takes no options here"),
            ("DEL", Some(_), ..) => self.delete(arguments),
            ("INCR", Some(key), None, _) => self.increment(key),
            ("PING", None, ..) => Value::Status("PONG".into()),
            ("PING" | "ECHO", Some(text), None, _) => Value::copied(text),
            ("SUBSCRIBE", Some(_), ..) => return Box::pin(self.subscribe(cx.connection(), arguments)).await,
            ("PUBLISH", Some(channel), Some(text), None) => Box::pin(self.publish(channel, text)).await,
            _ => Value::error(format_args!("wrong number of arguments for '{}' command", name.to_lowercase())),
        })
    }
}

impl Store {
    fn set(&self, key: &[u8], value: &[u8]) -> Value {
        // A copy, since a slice would keep the whole request alive.
        let (value, mut values) = (Bytes::copy_from_slice(value), self.values.lock());
        match values.get_mut(key) {
            Some(old) => *old = value,
            None => _ = values.insert(key.into(), value),
        }
        Value::Status("OK".into())
    }

    fn delete<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) -> Value {
        let mut values = self.values.lock();
        Value::Integer(keys.filter_map(|key| values.remove(key)).count() as i64)
    }

    fn increment(&self, key: &[u8]) -> Value {
        let mut values = self.values.lock();
        let value = values.entry(key.into()).or_insert("0".into());
        let Some(number) = str::from_utf8(value).ok().and_then(|text| text.parse::<i64>().ok()?.checked_add(1)) else {
            return Value::error("value is not an integer or out of range");
        };
        *value = number.to_string().into();
        Value::Integer(number)
    }

    async fn subscribe(&self, connection: &Connection, names: impl Iterator<Item = &[u8]>) -> Option<Value> {
        let (pusher, subscriptions) = (connection.pusher(), connection.state::<Mutex<Subscriptions>>());
        for name in names {
            let count = subscriptions.lock().add(name, &self.channels);
            // Pushed before subscribing, so that no message can overtake it.
            pusher.send(event("subscribe", name, Value::Integer(count as i64))).await.ok()?;
            self.channels
                .lock()
                .entry(name.into())
                .or_insert_with(|| Broadcast::new(Slow::Close))
                .subscribe(connection);
        }
        None
    }

    async fn publish(&self, name: &[u8], text: &[u8]) -> Value {
        let Some(channel) = self.channels.lock().get(name).cloned() else { return Value::Integer(0) };
        Value::Integer(channel.send(event("message", name, Value::copied(text))).await as i64)
    }
}

fn event(kind: &'static str, channel: &[u8], last: Value) -> Bytes {
    Value::Array(vec![Value::String(kind.into()), Value::copied(channel), last]).encode()
}

/// A connection's channels. It is dropped when the connection closes, and removes those that nobody else wants.
#[derive(Default)]
struct Subscriptions {
    names: HashSet<Box<[u8]>>,
    channels: Arc<Channels>,
}

impl Subscriptions {
    fn add(&mut self, name: &[u8], channels: &Arc<Channels>) -> usize {
        self.channels = channels.clone();
        self.names.insert(name.into());
        self.names.len()
    }
}

impl Drop for Subscriptions {
    fn drop(&mut self) {
        let mut channels = self.channels.lock();
        for name in &self.names {
            if channels.get(name).is_some_and(Broadcast::is_empty) {
                channels.remove(name);
            }
        }
    }
}
