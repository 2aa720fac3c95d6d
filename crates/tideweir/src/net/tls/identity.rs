use der::asn1::{AnyRef, ObjectIdentifier};
use der::{Decode, Reader, SliceReader, Tag, Tagged};
use webpki::EndEntityCert;

use super::rustls::pki_types::CertificateDer;

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");

/// Who a client has proved to be under mutual TLS.
///
/// ```
/// # use tideweir::{Context, net::tls::PeerIdentity};
/// fn is_billing(cx: &Context) -> bool {
///     cx.connection().get::<PeerIdentity>().is_some_and(|peer| peer.common_name() == Some("billing"))
/// }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PeerIdentity {
    certificate: CertificateDer<'static>,
    common_name: Option<String>,
    dns_names: Vec<String>,
    uris: Vec<String>,
}

impl PeerIdentity {
    /// The common name of the certificate's subject, if it has exactly one.
    pub fn common_name(&self) -> Option<&str> {
        self.common_name.as_deref()
    }

    /// The host names among its subject alternative names.
    pub fn dns_names(&self) -> &[String] {
        &self.dns_names
    }

    /// The URIs among them, such as a SPIFFE id.
    pub fn uris(&self) -> &[String] {
        &self.uris
    }

    /// The whole certificate, in DER.
    pub fn certificate(&self) -> &[u8] {
        &self.certificate
    }

    pub(super) fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        let parsed = EndEntityCert::try_from(certificate).ok()?;
        let common_names = common_names(parsed.subject()).unwrap_or_default();
        Some(Self {
            certificate: certificate.clone().into_owned(),
            common_name: if let [only] = common_names[..] { text(only) } else { None },
            dns_names: parsed.valid_dns_names().map(str::to_owned).collect(),
            uris: parsed.valid_uri_names().map(str::to_owned).collect(),
        })
    }
}

/// A subject is a series of sets of pairs: what the attribute is, and its value.
fn common_names(subject: &[u8]) -> der::Result<Vec<AnyRef<'_>>> {
    let mut names = Vec::new();
    for set in elements(subject)? {
        for pair in elements(set.value())? {
            if let [kind, value] = elements(pair.value())?[..]
                && kind.decode_as() == Ok(COMMON_NAME)
            {
                names.push(value);
            }
        }
    }
    Ok(names)
}

fn elements(contents: &[u8]) -> der::Result<Vec<AnyRef<'_>>> {
    let mut reader = SliceReader::new(contents)?;
    std::iter::from_fn(|| (!reader.is_finished()).then(|| AnyRef::decode(&mut reader))).collect()
}

fn text(value: AnyRef<'_>) -> Option<String> {
    let is_utf8 = matches!(value.tag(), Tag::Utf8String | Tag::PrintableString | Tag::Ia5String);
    is_utf8.then(|| String::from_utf8(value.value().to_vec()).ok())?
}
