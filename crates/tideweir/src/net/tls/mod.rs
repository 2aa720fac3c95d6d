//! TLS and mutual TLS, with rustls.
//!
//! ```no_run
//! # use tideweir::{Server, Service, client::Options};
//! use tideweir::net::tls::{ClientTls, ServerTls};
//!
//! # fn run(service: impl Service) -> Result<(), tideweir::net::tls::TlsError> {
//! let tls = ServerTls::builder("server.pem", "server.key").require_clients("ca.pem").build()?;
//! let server = Server::new(service).tls(tls);
//!
//! let tls = ClientTls::builder().trust("ca.pem").identity("client.pem", "client.key").build()?;
//! let options = Options::new().tls(tls);
//! # Ok(()) }
//! ```

mod carrier;
mod client;
mod identity;
mod pem;
mod server;
mod stream;
mod verify;

use std::fmt;
use std::sync::Arc;

use parking_lot::RwLock;
use rustls::crypto::CryptoProvider;

use self::carrier::Carrier;
pub use self::client::{ClientTls, ClientTlsBuilder};
pub use self::identity::PeerIdentity;
pub use self::pem::Pem;
pub use self::server::{ServerTls, ServerTlsBuilder};
pub(super) use self::stream::Encrypted;
pub use tokio_rustls::rustls;

/// Why certificates or keys cannot be used. It names the file, and never shows a key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TlsError(String);

/// A configuration that can be made again from its files, for the connections that come afterwards.
struct Reloadable<T> {
    current: RwLock<Arc<T>>,
    load: Box<dyn Fn() -> Result<Arc<T>, TlsError> + Send + Sync>,
}

impl<T> Reloadable<T> {
    fn new(load: impl Fn() -> Result<Arc<T>, TlsError> + Send + Sync + 'static) -> Result<Arc<Self>, TlsError> {
        Ok(Arc::new(Self { current: RwLock::new(load()?), load: Box::new(load) }))
    }

    fn fixed(config: Arc<T>) -> Arc<Self>
    where
        T: Send + Sync + 'static,
    {
        Arc::new(Self { current: RwLock::new(config.clone()), load: Box::new(move || Ok(config.clone())) })
    }

    fn get(&self) -> Arc<T> {
        self.current.read().clone()
    }

    fn reload(&self) -> Result<(), TlsError> {
        *self.current.write() = (self.load)()?;
        Ok(())
    }
}

impl<T> fmt::Debug for Reloadable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// Named each time, so that it does not matter which provider the rest of the program has chosen.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the alternative takes minutes to build")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn unusable(error: impl fmt::Display) -> TlsError {
    TlsError(format!("cannot set up TLS: {error}"))
}
