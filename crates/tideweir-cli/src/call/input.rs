use std::fs::File;
use std::os::fd::AsFd;
use std::time::Duration;
use std::{io, mem, thread, vec};

use tokio::sync::mpsc;

use super::request::{Encoder, Request};
use crate::arguments::Records;

/// How long standard input may stay silent before the user is told what the command is waiting for.
const PATIENCE: Duration = Duration::from_secs(2);

/// The lines of standard input, which a thread of their own reads and encodes a bufferful at a time.
pub struct Input {
    chunks: mpsc::Receiver<Vec<io::Result<Line>>>,
    chunk: vec::IntoIter<io::Result<Line>>,
}

pub struct Line {
    pub number: u64,
    pub request: anyhow::Result<Request>,
}

impl Input {
    /// Whether standard input was redirected from a file, which an inherited pipe or `/dev/null` is not.
    pub fn is_a_file() -> bool {
        let stdin = io::stdin().as_fd().try_clone_to_owned();
        stdin.and_then(|stdin| File::from(stdin).metadata()).is_ok_and(|stdin| stdin.is_file())
    }

    pub fn spawn(mut encoder: Encoder) -> Self {
        let (sender, chunks) = mpsc::channel(1);
        thread::spawn(move || {
            let (mut records, mut chunk) = (Records::new(io::stdin().lock()), Vec::new());
            while let Some(record) = records.next().transpose() {
                let is_last = record.is_err();
                chunk.push(record.map(|(number, json)| Line { number, request: encoder.encode(json) }));
                let is_unwanted = !records.is_ready() && sender.blocking_send(mem::take(&mut chunk)).is_err();
                if is_last || is_unwanted {
                    break;
                }
            }
            if !chunk.is_empty() {
                _ = sender.blocking_send(chunk);
            }
        });
        Self { chunks, chunk: Vec::new().into_iter() }
    }

    /// Waits for the first line.
    pub async fn unless_empty(mut self, was_asked_for: bool) -> Option<Self> {
        let first = match tokio::time::timeout(PATIENCE, self.chunks.recv()).await {
            Ok(first) => first,
            Err(_) => {
                if !was_asked_for {
                    tracing::info!("waiting for JSON on standard input; to call with no arguments, pass '{{}}'");
                }
                self.chunks.recv().await
            }
        };
        Some(Self { chunk: first?.into_iter(), ..self })
    }

    /// Cancelling it loses no line.
    pub async fn next(&mut self) -> Option<io::Result<Line>> {
        if self.chunk.len() == 0 {
            self.chunk = self.chunks.recv().await?.into_iter();
        }
        self.chunk.next()
    }
}
