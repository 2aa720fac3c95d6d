use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::rustls::server::WebPkiClientVerifier;
use super::rustls::{RootCertStore, ServerConfig};
use super::{Carrier, Encrypted, Pem, Reloadable, TlsError, provider, unusable};
use crate::net::Stream;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// A server's side of TLS, for [`Server::tls`](crate::Server::tls). Clones share their certificates.
#[derive(Debug, Clone)]
pub struct ServerTls {
    config: Arc<Reloadable<ServerConfig>>,
    handshake_timeout: Duration,
}

/// The settings of a [`ServerTls`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ServerTlsBuilder {
    certificates: Pem,
    key: Pem,
    client_authorities: Vec<Pem>,
    handshake_timeout: Duration,
}

impl ServerTls {
    /// Settings with the server's certificate, followed by any intermediates, and its key. They may be one file.
    pub fn builder(certificates: impl Into<Pem>, key: impl Into<Pem>) -> ServerTlsBuilder {
        let (certificates, key) = (certificates.into(), key.into());
        ServerTlsBuilder { certificates, key, client_authorities: Vec::new(), handshake_timeout: HANDSHAKE_TIMEOUT }
    }

    /// Reads the files again, for new connections. If that fails, nothing changes.
    pub fn reload(&self) -> Result<(), TlsError> {
        self.config.reload()
    }

    /// Gives new connections the certificates of `other`, until the next [`reload`](Self::reload).
    pub fn replace(&self, other: &Self) {
        let config = other.config.get();
        *self.config.current.write() = config;
    }

    /// Shakes hands with the client at the other end of `stream`. A [`Server`](crate::Server) does this itself.
    pub async fn accept(&self, stream: Stream) -> io::Result<Stream> {
        let handshake =
            timeout(self.handshake_timeout, TlsAcceptor::from(self.config.get()).accept(Carrier::new(stream)));
        Ok(Encrypted::stream(handshake.await??.into()))
    }
}

/// For whatever the builder does not offer.
impl From<ServerConfig> for ServerTls {
    fn from(config: ServerConfig) -> Self {
        Self { config: Reloadable::fixed(config.into()), handshake_timeout: HANDSHAKE_TIMEOUT }
    }
}

impl ServerTlsBuilder {
    /// Admits only clients with a certificate from these authorities. It may be given more than once.
    ///
    /// Handlers find out who it is from the connection's [`PeerIdentity`](super::PeerIdentity).
    pub fn require_clients(mut self, authorities: impl Into<Pem>) -> Self {
        self.client_authorities.push(authorities.into());
        self
    }

    /// Sets how long a client may take over the handshake. The default is 10 s.
    pub fn handshake_timeout(self, handshake_timeout: Duration) -> Self {
        Self { handshake_timeout, ..self }
    }

    /// Reads the files and checks them.
    pub fn build(self) -> Result<ServerTls, TlsError> {
        let handshake_timeout = self.handshake_timeout;
        Ok(ServerTls { config: Reloadable::new(move || self.load().map(Arc::new))?, handshake_timeout })
    }

    fn load(&self) -> Result<ServerConfig, TlsError> {
        let mut roots = RootCertStore::empty();
        for authority in &self.client_authorities {
            authority.add_to(&mut roots)?;
        }
        let clients = match self.client_authorities.is_empty() {
            true => WebPkiClientVerifier::no_client_auth(),
            false => WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build().map_err(unusable)?,
        };
        let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let config = config.map_err(unusable)?.with_client_cert_verifier(clients);
        Ok(config.with_cert_resolver(self.certificates.with_key(&self.key)?))
    }
}
