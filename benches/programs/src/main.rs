//! Servers, and clients that print what they measure as lines of JSON. `benches/run` starts and pins them.

mod broadcast;
#[path = "../../../examples/client/gateway/handler.rs"]
mod handler;
mod offer;
mod pools;
mod servers;
#[path = "../../../examples/client/gateway/stand_in.rs"]
mod stand_in;
mod stream;

use std::time::Duration;

use anyhow::{Result, bail};

tideweir_thrift::include_thrift!("gateway");

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve", address, ref role @ ..] => servers::serve(address, role).await,
        ["read-stream", address] => stream::read(address).await,
        ["publish", address, deaf, gap] => {
            broadcast::publish(address, deaf.parse()?, Duration::from_millis(gap.parse()?)).await
        }
        ["directly", locks, store] => pools::directly(locks, store).await,
        ["through-gateway", address] => pools::through_gateway(address).await,
        ["threads", locks, store] => std::thread::scope(|scope| scope.spawn(|| pools::threads(locks, store)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        ["connection-each", store] => pools::connection_each(store).await,
        ["cold-pool", store] => pools::cold_pool(store).await,
        ["hedging", store] => pools::hedging(store).await,
        ["balanced", stores] => pools::balanced(stores).await,
        _ => bail!("there is no program {arguments:?}"),
    }
}
