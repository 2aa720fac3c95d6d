//! The commands.

use std::collections::HashSet;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tideweir::{Broadcast, Bytes, Connection, Context, Service, Slow};

use crate::{Command, ServerCodec, Value};

const NAMES: [&str; 8] = ["get", "set", "del", "incr", "ping", "echo", "subscribe", "publish"];

/// The keys and the channels.
#[derive(Debug, Default)]
pub struct Store {
    values: Mutex<HashMap<Key, Box<[u8]>>>,
    channels: Arc<Channels>,
}

/// A short key lies in the table itself, which saves each command a cache miss.
type Key = SmallVec<[u8; 23]>;
type Channels = Mutex<HashMap<Box<[u8]>, Broadcast>>;

impl Service for Store {
    type Codec = ServerCodec;

    fn codec(&self, connection: &Connection) -> ServerCodec {
        ServerCodec::new(connection)
    }

    #[inline]
    async fn call(&self, cx: &Context, command: Command) -> Option<Value> {
        if let Some(reply) = self.run(&command) {
            return Some(reply);
        }
        // Boxed, so that the future of every other command stays small.
        Box::pin(self.run_slowly(cx.connection(), command)).await
    }
}

impl Store {
    /// Runs the commands that never wait.
    #[inline]
    fn run(&self, command: &Command) -> Option<Value> {
        let mut words = command.words();
        let name = words.next()?;
        let is = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
        Some(match (words.next(), words.next(), words.next()) {
            (Some(key), None, _) if is("GET") => self.values.lock().get(key).map_or(Value::Nil, |it| Value::copied(it)),
            (Some(key), Some(value), None) if is("SET") => self.set(key, value),
            (_, _, Some(_)) if is("SET") => Value::error("SET takes no options here"),
            (Some(_), ..) if is("DEL") => self.delete(command.words().skip(1)),
            (Some(key), None, _) if is("INCR") => self.increment(key),
            (None, ..) if is("PING") => Value::Status("PONG".into()),
            (Some(text), None, _) if is("PING") || is("ECHO") => Value::copied(text),
            _ => return None,
        })
    }

    async fn run_slowly(&self, connection: &Connection, command: Command) -> Option<Value> {
        let mut words = command.words();
        // Redis ignores an empty command.
        let name = words.next()?;
        let name = name[..name.len().min(64)].escape_ascii().to_string().to_lowercase();
        Some(match (&*name, words.next(), words.next(), words.next()) {
            ("subscribe", Some(_), ..) => return self.subscribe(connection, command.words().skip(1)).await,
            ("publish", Some(channel), Some(text), None) => self.publish(channel, text).await,
            _ if NAMES.contains(&&*name) => Value::error(format!("wrong number of arguments for '{name}' command")),
            _ => Value::error(format!("unknown command '{name}'")),
        })
    }

    #[inline]
    fn set(&self, key: &[u8], value: &[u8]) -> Value {
        // It keeps a copy, since a slice would keep the whole request alive.
        let mut values = self.values.lock();
        match values.get_mut(key) {
            Some(old) if old.len() == value.len() => old.copy_from_slice(value),
            Some(old) => *old = value.into(),
            None => _ = values.insert(key.into(), value.into()),
        }
        Value::Status("OK".into())
    }

    fn delete<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) -> Value {
        let mut values = self.values.lock();
        Value::Integer(keys.filter_map(|key| values.remove(key)).count() as i64)
    }

    fn increment(&self, key: &[u8]) -> Value {
        let mut values = self.values.lock();
        let value = values.entry(key.into()).or_insert_with(|| Box::new(*b"0"));
        let Some(number) = str::from_utf8(value).ok().and_then(|text| text.parse::<i64>().ok()?.checked_add(1)) else {
            return Value::error("value is not an integer or out of range");
        };
        *value = number.to_string().into_bytes().into();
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
