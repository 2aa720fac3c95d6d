//! A call for each line of standard input, in memory that does not grow with their number.

use std::io;
use std::process::ExitCode;

use anyhow::{Context, bail};
use futures_util::stream::{FuturesOrdered, StreamExt};
use tideweir_thrift::ClientError;
use tokio::sync::{OnceCell, mpsc};
use tokio::task::spawn_blocking;

use super::input::{Input, Line};
use super::output::{Output, Verdict};
use super::{Answer, Target};
use crate::connect::explain;

/// A line's number, and its reply or what went wrong.
type Finished = (u64, Result<Answer, String>);

pub async fn run(target: &Target, input: Input, depth: usize, show_headers: bool) -> anyhow::Result<ExitCode> {
    // Printing has a thread of its own, since a reader that stalls would otherwise run the calls in flight out of time.
    let (printer, finished) = mpsc::channel(depth * 2);
    let printing = spawn_blocking(move || print(finished, Output::lines(show_headers)));
    let called = call(target, input, depth, printer).await;
    let all_returned = printing.await??;
    Ok(ExitCode::from(if called? { u8::from(!all_returned) } else { 2 }))
}

/// Returns whether any line could be sent. A call starts only when the printer has room for its answer.
async fn call(
    target: &Target,
    mut input: Input,
    depth: usize,
    printer: mpsc::Sender<Finished>,
) -> anyhow::Result<bool> {
    let (client, mut in_flight) = (OnceCell::new(), FuturesOrdered::new());
    let (mut reading, mut broken, mut last_line, mut unreadable) = (true, false, 0, Ok(()));
    loop {
        let next = async { Some((printer.reserve().await.ok()?, input.next().await?)) };
        tokio::select! {
            biased;
            next = next, if reading && !broken && in_flight.len() < depth => match next {
                Some((room, Ok(Line { number, request }))) => {
                    last_line = number;
                    let call = match request {
                        Ok(request) => Ok(target.call(client.get_or_try_init(|| target.connect()).await?, request)),
                        Err(mistake) => Err(mistake.to_string()),
                    };
                    in_flight.push_back(async move {
                        match call {
                            Ok(call) => (room, number, Ok(call.await)),
                            Err(mistake) => (room, number, Err(mistake)),
                        }
                    });
                }
                Some((_, Err(error))) => (reading, unreadable) = (false, Err(error)),
                None => reading = false,
            },
            Some((room, number, answer)) = in_flight.next() => {
                // After a timeout the call may still be running, and the next must not overtake it.
                broken |= matches!(&answer, Ok(Err(error @ ClientError::Call(_))) if !error.is_refused());
                room.send((number, answer.and_then(|called| called.map_err(|error| explain(&error)))));
            }
            else => break,
        }
    }
    unreadable.context("cannot read standard input")?;
    if broken && reading {
        bail!("the batch stopped; nothing after line {last_line} was sent");
    }
    Ok(client.initialized())
}

/// Returns whether every call returned.
fn print(mut finished: mpsc::Receiver<Finished>, mut output: Output) -> io::Result<bool> {
    let mut all_returned = true;
    while let Some((number, answer)) = finished.blocking_recv() {
        let verdict = match answer {
            Ok(answer) => output.answer(answer)?,
            Err(problem) => Verdict::Failed(problem),
        };
        if let Verdict::Failed(problem) = &verdict {
            output.error(number, problem)?;
        }
        all_returned &= matches!(verdict, Verdict::Returned);
        // Whoever writes the next line may be waiting to read this answer.
        if finished.is_empty() {
            output.flush()?;
        }
    }
    output.flush().map(|()| all_returned)
}
