//! Requests to etcd's JSON gateway.
//!
//! They are made in HTTP/1.0, whose replies are never chunked and end with the connection: after the head come JSON
//! messages, one a line.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use crate::client::{DiscoveryError, Options};
use crate::net::{Address, Stream};

/// How long one member has to answer before the next is asked.
const PATIENCE: Duration = Duration::from_secs(3);
const LONGEST_LINE: u64 = 64 << 20;

#[derive(Debug, Clone)]
pub(super) struct Gateway {
    /// The one that answered last is first.
    members: Vec<Address>,
    pub(super) options: Arc<Options>,
}

impl Gateway {
    pub(super) fn new(members: Vec<Address>) -> Self {
        Self { members, options: Arc::default() }
    }

    pub(super) async fn post(&mut self, path: &str, body: &Value) -> Result<Value, DiscoveryError> {
        Ok(self.open(path, body).await?.0)
    }

    /// Asks each member in turn, and returns the first message of a reply and the rest.
    pub(super) async fn open(&mut self, path: &str, body: &Value) -> Result<(Value, Messages), DiscoveryError> {
        let mut failures = Vec::new();
        for _ in 0..self.members.len() {
            let member = &self.members[0];
            let asked = timeout(PATIENCE, self.ask(member, path, &body.to_string())).await;
            match asked.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
                Ok(reply) => return Ok(reply),
                Err(error) => failures.push(format!("etcd at {member}: {error}")),
            }
            self.members.rotate_left(1);
        }
        Err(DiscoveryError::new(failures.join("; ")))
    }

    async fn ask(&self, member: &Address, path: &str, body: &str) -> io::Result<(Value, Messages)> {
        let mut stream = self.options.dial(&member.clone().into()).await?;
        let request =
            format!("POST /v3/{path} HTTP/1.0\r\nHost: {member}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;
        let mut messages = Messages(BufReader::new(stream));
        if messages.0.fill_buf().await?.is_empty() {
            return Err(io::Error::other("it closed the connection without answering; it may expect TLS"));
        }
        let status = messages.line().await?;
        while !messages.line().await?.is_empty() {}
        if status.split(' ').nth(1) != Some("200") {
            let reason = messages.line().await.unwrap_or_default();
            return Err(io::Error::other(format!("it answered {status:?}, {reason:?}")));
        }
        Ok((messages.next().await?, messages))
    }
}

pub(super) struct Messages(BufReader<Stream>);

impl Messages {
    pub(super) async fn next(&mut self) -> io::Result<Value> {
        let message: Value = serde_json::from_str(&self.line().await?)?;
        match message.get("error") {
            Some(error) => Err(io::Error::other(error.to_string())),
            None => Ok(message),
        }
    }

    async fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match (&mut self.0).take(LONGEST_LINE).read_line(&mut line).await? {
            0 => Err(io::Error::other("it closed the connection")),
            _ => Ok(line.trim_end().to_owned()),
        }
    }
}
