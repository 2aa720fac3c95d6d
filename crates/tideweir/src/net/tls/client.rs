use std::io;
use std::sync::Arc;

use tokio_rustls::TlsConnector;

use super::rustls::client::WebPkiServerVerifier;
use super::rustls::pki_types::ServerName;
use super::rustls::{self, CertificateError, ClientConfig, RootCertStore};
use super::verify::Verifier;
use super::{Carrier, Encrypted, Pem, Reloadable, TlsError, provider, unusable};
use crate::net::Stream;

/// A client's side of TLS, for [`Options::tls`](crate::client::Options::tls). Clones share their certificates.
#[derive(Debug, Clone)]
pub struct ClientTls {
    config: Arc<Reloadable<ClientConfig>>,
    server_name: Option<ServerName<'static>>,
}

/// The settings of a [`ClientTls`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ClientTlsBuilder {
    authorities: Vec<Pem>,
    identity: Option<(Pem, Pem)>,
    server_name: Option<String>,
    unverified: bool,
}

impl ClientTls {
    /// Settings that verify each server's host name against the system's authorities.
    pub fn builder() -> ClientTlsBuilder {
        ClientTlsBuilder::default()
    }

    /// Reads the files again, for new connections. If that fails, nothing changes.
    pub fn reload(&self) -> Result<(), TlsError> {
        self.config.reload()
    }

    /// Shakes hands with `host`, which is at the other end of `stream`.
    pub(crate) async fn connect(&self, host: String, stream: Stream) -> io::Result<Stream> {
        let name = self.server_name.clone().map_or_else(|| host.try_into(), Ok).map_err(io::Error::other)?;
        let stream =
            TlsConnector::from(self.config.get()).connect(name, Carrier::new(stream)).await.map_err(explain)?;
        Ok(Encrypted::stream(stream.into()))
    }
}

/// For whatever the builder does not offer.
impl From<ClientConfig> for ClientTls {
    fn from(config: ClientConfig) -> Self {
        Self { config: Reloadable::fixed(config.into()), server_name: None }
    }
}

impl ClientTlsBuilder {
    /// Trusts these authorities, or this self-signed server, in place of the system's. It may be given more than once.
    pub fn trust(mut self, certificates: impl Into<Pem>) -> Self {
        self.authorities.push(certificates.into());
        self
    }

    /// Presents this certificate, followed by any intermediates, to servers that ask for one.
    pub fn identity(self, certificates: impl Into<Pem>, key: impl Into<Pem>) -> Self {
        Self { identity: Some((certificates.into(), key.into())), ..self }
    }

    /// Expects this name in every server's certificate, in place of its host. Backends listed by IP address need it.
    pub fn server_name(self, name: impl Into<String>) -> Self {
        Self { server_name: Some(name.into()), ..self }
    }

    /// Accepts any certificate, so that whoever can intercept the connection can read and change every call.
    pub fn dangerously_skip_verification(self) -> Self {
        Self { unverified: true, ..self }
    }

    /// Reads the files and checks them.
    pub fn build(self) -> Result<ClientTls, TlsError> {
        let parse = |name: &String| {
            ServerName::try_from(name.clone()).map_err(|_| unusable(format_args!("{name:?} is not a host name")))
        };
        let server_name = self.server_name.as_ref().map(parse).transpose()?;
        Ok(ClientTls { config: Reloadable::new(move || self.load().map(Arc::new))?, server_name })
    }

    fn load(&self) -> Result<ClientConfig, TlsError> {
        let verifier = if self.unverified { Verifier::new(None, Vec::new()) } else { self.verifier()? };
        let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let config = config.map_err(unusable)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        Ok(match &self.identity {
            Some((certificates, key)) => config.with_client_cert_resolver(certificates.with_key(key)?),
            None => config.with_no_client_auth(),
        })
    }

    fn verifier(&self) -> Result<Verifier, TlsError> {
        let (mut roots, mut named) = (RootCertStore::empty(), Vec::new());
        for authority in &self.authorities {
            named.extend(authority.add_to(&mut roots)?);
        }
        if self.authorities.is_empty() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
        let chains = chains.map_err(|_| unusable("the system lists no authorities, so name one to trust"))?;
        Ok(Verifier::new(Some(chains), named))
    }
}

/// Adds the setting to change.
fn explain(error: io::Error) -> io::Error {
    let advice = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            "; trust the authority that signed the server's certificate"
        }
        Some(rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })) => {
            "; set the server name to expect, which must be among the certificate's subject alternative names"
        }
        Some(rustls::Error::InvalidMessage(_)) | None => "; the server may not speak TLS",
        Some(_) => "",
    };
    io::Error::new(error.kind(), format!("the TLS handshake failed: {error}{advice}"))
}
