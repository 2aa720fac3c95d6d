use tideweir::client::{self, IntoBackends, Pipelining};
use tideweir_thrift::{Bytes, Client, Context, Error, Str, Transport};

use crate::gateway::{Gateway, LocksClient, StoreClient};

pub struct LockedReader {
    pub locks: LocksClient,
    pub store: StoreClient,
}

impl LockedReader {
    pub fn new(locks: impl IntoBackends, store: impl IntoBackends) -> Result<Self, client::Error> {
        // A header transport lets replies come in any order, and passes on what is left of the caller's deadline.
        // The pool would find out by itself that these backends do reorder, but only after opening many connections.
        let settings = Client::builder().transport(Transport::Header).options(|o| o.pipelining(Pipelining::Always));
        Ok(Self { locks: settings.build(locks)?.into(), store: settings.build(store)?.into() })
    }
}

impl Gateway for LockedReader {
    async fn fetch(&self, _: &Context, key: Str) -> Result<Bytes, Error> {
        let lease = self.locks.acquire(&key).await?;
        let value = self.store.get(&key).await;
        self.locks.release(lease).await?;
        Ok(value?)
    }
}
