//! Discovery through etcd.
//!
//! `etcd URL` prints the service's backends whenever they change. `etcd URL ADDRESS` lists one, under a lease of two
//! seconds, until its standard input ends.

use std::error::Error;
use std::time::Duration;

use tideweir::client::{Backends, Endpoint, etcd};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [url] => watch(url.parse()?).await,
        [url, address] => {
            let service = url.parse::<etcd::Service>()?.lease(Duration::from_secs(2));
            let registration = service.register(&address.parse()?).await?;
            tokio::task::spawn_blocking(|| std::io::stdin().lines().count()).await?;
            Ok(registration.withdraw().await?)
        }
        _ => Err("usage: etcd etcd://HOST:PORT/PREFIX [ADDRESS]".into()),
    }
}

async fn watch(backends: Backends) -> ! {
    let mut watch = backends.watch();
    loop {
        match watch.next().await {
            Ok(endpoints) => println!("{}", endpoints.iter().map(Endpoint::to_string).collect::<Vec<_>>().join(" ")),
            Err(error) => println!("error: {error}"),
        }
    }
}
