//! A call for each line of standard input, in memory that does not grow with their number.

use std::future::poll_fn;
use std::io;
use std::process::ExitCode;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{mem, thread, vec};

use anyhow::{Context as _, bail};
use futures_util::stream::{FuturesOrdered, StreamExt};
use tideweir_thrift::ClientError;
use tokio::sync::{OnceCell, mpsc};

use super::Target;
use super::output::{Output, Verdict};
use super::request::{Encoder, Request};
use crate::arguments::Records;
use crate::connect::explain;

/// How long standard input may stay silent before the user is told what the command is waiting for.
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn run(target: &Target, mut input: Input, depth: usize, mut output: Output) -> anyhow::Result<ExitCode> {
    let client = OnceCell::new();
    let mut in_flight = FuturesOrdered::new();
    let (mut reading, mut last_line, mut failed, mut broken) = (true, 0, false, false);
    let mut unreadable = Ok(());
    loop {
        let event = poll_fn(|cx| {
            let wants_more = reading && !broken;
            if wants_more
                && in_flight.len() < depth
                && let Poll::Ready(line) = input.poll_next(cx)
            {
                return Poll::Ready(Ok(Event::Read(line)));
            }
            match in_flight.poll_next_unpin(cx) {
                Poll::Ready(Some(answer)) => Poll::Ready(Ok(Event::Answered(answer))),
                Poll::Ready(None) if !wants_more => Poll::Ready(output.flush().map(|()| Event::Finished)),
                // Whoever writes the next line may be waiting to read the last answer.
                _ => output.flush().map_or_else(|error| Poll::Ready(Err(error)), |()| Poll::Pending),
            }
        });
        match event.await? {
            Event::Read(Some(Ok(Line { number, request }))) => {
                last_line = number;
                let call = match request {
                    Ok(request) => Ok(target.call(client.get_or_try_init(|| target.connect()).await?, request)),
                    Err(mistake) => Err(mistake),
                };
                in_flight.push_back(async move {
                    match call {
                        Ok(call) => (number, Ok(call.await)),
                        Err(mistake) => (number, Err(mistake)),
                    }
                });
            }
            Event::Read(Some(Err(error))) => (reading, unreadable) = (false, Err(error)),
            Event::Read(None) => reading = false,
            Event::Answered((number, answer)) => {
                let problem = match answer {
                    Ok(Ok(answer)) => match output.answer(answer)? {
                        Verdict::Returned => continue,
                        Verdict::Threw => None,
                        Verdict::Unreadable(problem) => Some(problem),
                    },
                    Ok(Err(error)) => {
                        // After a timeout the call may still be running, and the next must not overtake it.
                        broken |= matches!(error, ClientError::Call(_)) && !error.is_refused();
                        Some(explain(&error))
                    }
                    Err(mistake) => Some(mistake.to_string()),
                };
                problem.iter().try_for_each(|problem| output.error(number, problem))?;
                failed = true;
            }
            Event::Finished => break,
        }
    }
    unreadable.context("cannot read standard input")?;
    if broken && reading {
        bail!("the batch stopped; nothing after line {last_line} was sent");
    }
    Ok(ExitCode::from(if !client.initialized() { 2 } else { u8::from(failed) }))
}

enum Event<T> {
    Read(Option<io::Result<Line>>),
    Answered(T),
    Finished,
}

struct Line {
    number: u64,
    request: anyhow::Result<Request>,
}

/// The lines of standard input, which a thread of their own reads and encodes a bufferful at a time.
pub struct Input {
    chunks: mpsc::Receiver<Vec<io::Result<Line>>>,
    chunk: vec::IntoIter<io::Result<Line>>,
}

impl Input {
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

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Line>>> {
        if self.chunk.len() == 0 {
            self.chunk = ready!(self.chunks.poll_recv(cx)).unwrap_or_default().into_iter();
        }
        Poll::Ready(self.chunk.next())
    }
}
