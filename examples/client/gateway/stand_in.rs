use std::time::Duration;

use tideweir_thrift::{Bytes, Context, Error, Str};

use crate::gateway::{Locks, Store};

/// A backend that only takes its time: 100 ms, or 5 s for a slow call.
#[derive(Clone, Copy)]
pub struct StandIn {
    pub is_slow: fn(key: &str) -> bool,
}

impl StandIn {
    async fn work(&self, key: &str) {
        tokio::time::sleep(Duration::from_millis(if (self.is_slow)(key) { 5000 } else { 100 })).await;
    }
}

impl Locks for StandIn {
    async fn acquire(&self, _: &Context, key: Str) -> Result<i64, Error> {
        self.work(&key).await;
        Ok(fastrand::i64(..))
    }

    async fn release(&self, _: &Context, _lease: i64) -> Result<(), Error> {
        Ok(())
    }
}

impl Store for StandIn {
    async fn get(&self, _: &Context, key: Str) -> Result<Bytes, Error> {
        self.work(&key).await;
        Ok(format!("the value of {key}").into())
    }
}
