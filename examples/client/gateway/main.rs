//! `gateway ADDR [LOCKS STORE]`: a server whose handler takes a lock from one backend and then fetches from another.
//!
//! Without `LOCKS` and `STORE` it starts stand-ins that take 100 ms, and 5 s for one call in a hundred. One thread
//! keeps thousands of calls in flight, and the slow ones hold up no others.
//!
//! ```text
//! tideweir call ADDR fetch '{"key": "a"}' --idl examples/client/gateway/gateway.thrift
//! ```

mod handler;
mod stand_in;

use std::error::Error;

use tideweir::Server;

use self::gateway::{GatewayService, LocksService, StoreService};
use self::handler::LockedReader;
use self::stand_in::StandIn;

tideweir_thrift::include_thrift!("gateway");

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [address, locks, store] => serve(address, LockedReader::new(locks, store)?).await,
        [address] => {
            let stand_in = StandIn { is_slow: |_| fastrand::u32(..100) == 0 };
            let locks = Server::new(LocksService::new(stand_in)).bind("127.0.0.1:0")?;
            let store = Server::new(StoreService::new(stand_in)).bind("127.0.0.1:0")?;
            serve(address, LockedReader::new(locks.address(), store.address())?).await
        }
        _ => Err("usage: gateway ADDR [LOCKS STORE]".into()),
    }
}

async fn serve(address: &str, reader: LockedReader) -> Result<(), Box<dyn Error>> {
    Ok(Server::new(GatewayService::new(reader)).serve(address).await?)
}
