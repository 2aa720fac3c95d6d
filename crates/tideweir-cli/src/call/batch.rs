//! A call for each line of standard input, in memory that does not grow with their number.

use std::process::ExitCode;

use anyhow::{Context, bail};
use futures_util::stream::{FuturesOrdered, StreamExt};
use tideweir_thrift::ClientError;
use tokio::sync::OnceCell;

use super::Target;
use super::input::{Input, Line};
use super::output::{Output, Verdict};
use crate::connect::explain;

pub async fn run(target: &Target, input: Input, depth: usize, mut output: Output) -> anyhow::Result<ExitCode> {
    let status = call(target, input, depth, &mut output).await;
    output.flush().await?;
    status
}

async fn call(target: &Target, mut input: Input, depth: usize, output: &mut Output) -> anyhow::Result<ExitCode> {
    let (client, mut in_flight) = (OnceCell::new(), FuturesOrdered::new());
    let (mut reading, mut broken, mut failed, mut last_line, mut unreadable) = (true, false, false, 0, Ok(()));
    loop {
        tokio::select! {
            biased;
            next = input.next(), if reading && !broken && in_flight.len() < depth && !output.is_backed_up() => match next {
                Some(Ok(Line { number, request })) => {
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
                Some(Err(error)) => (reading, unreadable) = (false, Err(error)),
                None => reading = false,
            },
            Some((number, answer)) = in_flight.next() => {
                let verdict = match answer {
                    Ok(Ok(answer)) => output.answer(answer)?,
                    Ok(Err(error)) => {
                        // After a timeout the call may still be running, and the next must not overtake it.
                        broken |= matches!(error, ClientError::Call(_)) && !error.is_refused();
                        Verdict::Failed(explain(&error))
                    }
                    Err(mistake) => Verdict::Failed(mistake.to_string()),
                };
                if let Verdict::Failed(problem) = &verdict {
                    output.error(number, problem)?;
                }
                failed |= !matches!(verdict, Verdict::Returned);
            }
            // Whoever writes the next line may be waiting to read the last answer.
            flushed = output.flush(), if !output.is_flushed() => flushed?,
            else => break,
        }
    }
    unreadable.context("cannot read standard input")?;
    if broken && reading {
        bail!("the batch stopped; nothing after line {last_line} was sent");
    }
    Ok(ExitCode::from(if client.initialized() { u8::from(failed) } else { 2 }))
}
