//! tideweir's implementation of the services that the peers call.

use std::sync::Mutex;

use tideweir_thrift::{Bytes, Context, Error, Str, Uuid, include_thrift};

use crate::matrix::{Detailed, FailError, Refusal, SAMPLE, Sample};

include_thrift!("matrix");
include_thrift!("uuids");

/// Does what the IDL's comments say.
#[derive(Default)]
pub struct Handler {
    note: Mutex<Str>,
}

impl matrix::Base for Handler {
    async fn ping(&self, _: &Context) -> Result<(), Error> {
        Ok(())
    }
}

impl matrix::Matrix for Handler {
    async fn exchange(&self, cx: &Context, sample: Sample) -> Result<Sample, Error<Refusal>> {
        if sample != *SAMPLE {
            return Err(Refusal { code: Some(0), reason: Some(format!("{sample:?}").into()) }.into());
        }
        // The peers that can, check that their headers and their deadline arrive.
        if let Some(question) = cx.headers().get("RPC_TRANSIT_question") {
            cx.set_reply_header("RPC_BACKWARD_answer", question.clone());
        }
        if cx.deadline().is_some() {
            cx.set_reply_header("RPC_BACKWARD_deadline", "seen");
        }
        Ok(SAMPLE.clone())
    }

    async fn reverse(&self, _: &Context, data: Bytes) -> Result<Bytes, Error> {
        Ok(data.iter().rev().copied().collect())
    }

    async fn subtract(&self, _: &Context, minuend: i64, subtrahend: i32) -> Result<i64, Error> {
        Ok(minuend - i64::from(subtrahend))
    }

    async fn fail(&self, _: &Context, how: i32) -> Result<(), Error<FailError>> {
        match how {
            1 => Err(Refusal { code: Some(1001), reason: Some("one".into()) }.into()),
            2 => Err(Detailed { nested: SAMPLE.nested.clone() }.into()),
            3 => Err("undeclared".into()),
            _ => Ok(()),
        }
    }

    async fn note(&self, _: &Context, text: Str) -> Result<(), Error> {
        *self.note.lock().unwrap() = text;
        Ok(())
    }

    async fn last_note(&self, _: &Context) -> Result<Str, Error> {
        Ok(self.note.lock().unwrap().clone())
    }
}

impl uuids::Uuids for Handler {
    async fn format(&self, _: &Context, ids: Vec<Uuid>) -> Result<Str, Error> {
        Ok(ids.iter().map(Uuid::to_string).collect::<Vec<_>>().join(" ").into())
    }

    async fn parse(&self, _: &Context, text: Str) -> Result<Uuid, Error> {
        Ok(text.parse::<Uuid>()?)
    }
}
