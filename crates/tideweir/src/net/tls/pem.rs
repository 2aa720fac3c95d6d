use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::rustls::pki_types::pem::{self, PemObject};
use super::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use super::rustls::sign::{CertifiedKey, SingleCertAndKey};
use super::rustls::{self, RootCertStore};
use super::{TlsError, provider};

/// Certificates or a key in PEM format. Any path converts to one.
#[derive(Clone)]
pub struct Pem(Source);

#[derive(Clone)]
enum Source {
    File(PathBuf),
    Text(Arc<[u8]>),
}

impl Pem {
    /// PEM that the program already holds.
    pub fn text(pem: impl AsRef<[u8]>) -> Self {
        Self(Source::Text(pem.as_ref().into()))
    }

    pub(super) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let certificates = CertificateDer::pem_slice_iter(self.read()?.as_bytes()).collect::<Result<Vec<_>, _>>();
        match certificates.map_err(|_| self.problem("a certificate in it is damaged or cut short"))? {
            none if none.is_empty() => Err(self.problem("it has no \"BEGIN CERTIFICATE\" section in UTF-8 text")),
            certificates => Ok(certificates),
        }
    }

    /// Adds its certificates to `roots`, and returns them.
    pub(super) fn add_to(&self, roots: &mut RootCertStore) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let certificates = self.certificates()?;
        certificates.iter().try_for_each(|root| roots.add(root.clone())).map_err(|error| self.problem(error))?;
        Ok(certificates)
    }

    /// Pairs this certificate chain with its key.
    pub(super) fn with_key(&self, key: &Self) -> Result<Arc<SingleCertAndKey>, TlsError> {
        match CertifiedKey::from_der(self.certificates()?, key.key()?, &provider()) {
            Ok(pair) => Ok(Arc::new(pair.into())),
            Err(rustls::Error::InconsistentKeys(_)) => {
                Err(key.problem(format_args!("it is not the key of the first certificate in {self:?}")))
            }
            Err(error @ rustls::Error::InvalidCertificate(_)) => Err(self.problem(error)),
            Err(error) => Err(key.problem(error)),
        }
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>, TlsError> {
        let text = self.read()?;
        // The parser's own errors can quote a line of the key.
        PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|error| match error {
            _ if text.contains("ENCRYPTED") => self.problem("the key is encrypted; decrypt it with `openssl pkey`"),
            pem::Error::NoItemsFound => self.problem("it has no \"BEGIN PRIVATE KEY\" section in UTF-8 text"),
            _ => self.problem("the key in it is damaged or cut short"),
        })
    }

    /// The text without the byte order marks and indentation that editors and pasting add.
    fn read(&self) -> Result<String, TlsError> {
        let bytes = match &self.0 {
            Source::File(path) => std::fs::read(path).map_err(|error| self.problem(error))?,
            Source::Text(text) => text.to_vec(),
        };
        let text = String::from_utf8_lossy(&bytes).replace('\u{feff}', "");
        Ok(text.split(['\n', '\r']).map(str::trim).collect::<Vec<_>>().join("\n"))
    }

    fn problem(&self, problem: impl fmt::Display) -> TlsError {
        TlsError(format!("cannot use {self:?}: {problem}"))
    }
}

impl<P: AsRef<Path>> From<P> for Pem {
    fn from(path: P) -> Self {
        Self(Source::File(path.as_ref().to_owned()))
    }
}

impl fmt::Debug for Pem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Source::File(path) if path.to_string_lossy().contains("-----") => {
                f.write_str("PEM given in place of a path (use `Pem::text`)")
            }
            Source::File(path) => write!(f, "{}", path.display()),
            Source::Text(_) => f.write_str("the PEM text"),
        }
    }
}
