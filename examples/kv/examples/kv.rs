//! `cargo run --release --example kv 127.0.0.1:6379`

use std::process::ExitCode;

use tideweir::Server;

#[tokio::main]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [address] = &arguments[..] else {
        eprintln!("usage: kv ADDR");
        return ExitCode::from(2);
    };
    match Server::new(kv::Store::default()).bind(address) {
        Ok(server) => {
            eprintln!("kv: listening on {}", server.address());
            std::future::pending().await
        }
        Err(error) => {
            eprintln!("kv: {error}");
            ExitCode::FAILURE
        }
    }
}
