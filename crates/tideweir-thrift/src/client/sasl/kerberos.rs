//! SASL's GSSAPI mechanism (RFC 4752), on the system's Kerberos library.

use std::fmt;
use std::sync::Arc;

use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE, GSS_NT_KRB5_PRINCIPAL};
use tideweir::buffer::ReadBuf;
use tideweir::codec::ProtocolError;

use super::{Cipher, Layer, Mechanism, Sasl};

/// Authentication with the ticket that `kinit` left, or with the keytab that `KRB5_CLIENT_KTNAME` names.
///
/// ```
/// use tideweir_thrift::{Client, Kerberos, Protection};
///
/// let builder = Client::builder().sasl(Kerberos::new("hive").at_least(Protection::Privacy));
/// ```
#[derive(Debug, Clone)]
pub struct Kerberos {
    service: String,
    least: Protection,
}

impl Kerberos {
    /// `service` is a name such as `hive`, which is joined with the backend's host, or a whole principal such as
    /// `hive/_HOST@EXAMPLE.COM`, in which `_HOST` stands for that host.
    pub fn new(service: impl Into<String>) -> Self {
        Self { service: service.into(), least: Protection::Authentication }
    }

    /// Refuses a server that offers less. The strongest level that the server offers is always the one used.
    #[must_use]
    pub fn at_least(self, least: Protection) -> Self {
        Self { least, ..self }
    }
}

impl From<Kerberos> for Sasl {
    fn from(Kerberos { service, least }: Kerberos) -> Self {
        let start = move |endpoint: &tideweir::client::Endpoint| -> Box<dyn Mechanism> {
            let host = endpoint.host().to_lowercase();
            let is_principal = service.contains(['/', '@']);
            let target = if is_principal { service.replace("_HOST", &host) } else { format!("{service}@{host}") };
            Box::new(Gssapi { target, is_principal, least, context: None, agreed: None })
        };
        Self { name: "GSSAPI", start: Arc::new(start) }
    }
}

/// What Kerberos does for the messages that follow authentication: Hadoop's `hadoop.rpc.protection`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    /// Nothing (`auth`).
    Authentication = 1,
    /// It signs them (`auth-int`).
    Integrity = 2,
    /// It signs and encrypts them (`auth-conf`).
    Privacy = 4,
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

struct Gssapi {
    target: String,
    is_principal: bool,
    least: Protection,
    context: Option<ClientCtx>,
    /// The level, and the most plain bytes that fit a frame of the server's.
    agreed: Option<(Protection, usize)>,
}

impl Gssapi {
    fn advance(&mut self, challenge: &[u8]) -> Result<Vec<u8>, ProtocolError> {
        let token = match &mut self.context {
            Some(context) if context.is_complete() => {
                let (level, max_plain) = choose(&context.unwrap(challenge)?, self.least)?;
                self.agreed = Some((level, max_plain));
                let size = if level == Protection::Authentication { 0 } else { 0xff };
                Some(context.wrap(false, &[level as u8, size, size, size])?)
            }
            Some(context) => context.step(Some(challenge), None)?,
            None => {
                let kind = if self.is_principal { GSS_NT_KRB5_PRINCIPAL } else { GSS_NT_HOSTBASED_SERVICE };
                let flags = CtxFlags::GSS_C_MUTUAL_FLAG
                    | CtxFlags::GSS_C_REPLAY_FLAG
                    | CtxFlags::GSS_C_SEQUENCE_FLAG
                    | CtxFlags::GSS_C_INTEG_FLAG
                    | CtxFlags::GSS_C_CONF_FLAG;
                let target = Name::new(self.target.as_bytes(), Some(kind))?;
                self.context.insert(ClientCtx::new(None, target, flags, Some(GSS_MECH_KRB5))).step(None, None)?
            }
        };
        Ok(token.map(|token| token.to_vec()).unwrap_or_default())
    }
}

/// The server's offer is a mask of levels and, in three bytes, the size of the largest frame that it takes.
fn choose(offer: &[u8], least: Protection) -> Result<(Protection, usize), ProtocolError> {
    let &[mask, a, b, c] = offer else { return Err("the server's offer of protection is malformed".into()) };
    let levels = [Protection::Privacy, Protection::Integrity, Protection::Authentication];
    let best = levels.into_iter().find(|level| mask & *level as u8 != 0).ok_or("the server offers no known level")?;
    if best < least {
        return Err(format!("the server offers at most {best}, and {least} is required").into());
    }
    let max_plain = (u32::from_be_bytes([0, a, b, c]) as usize).saturating_sub(Layer::OVERHEAD);
    if best > Protection::Authentication && max_plain == 0 {
        return Err("the server's buffer is too small for a protected message".into());
    }
    Ok((best, max_plain))
}

impl Mechanism for Gssapi {
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>, ProtocolError> {
        self.advance(challenge).map_err(|error| format!("Kerberos for {}: {error}", self.target).into())
    }

    fn is_complete(&self) -> bool {
        self.agreed.is_some()
    }

    fn blocks(&self) -> bool {
        true
    }

    fn into_cipher(self: Box<Self>) -> Option<Box<dyn Cipher>> {
        let (level, max_plain) = self.agreed.filter(|(level, _)| *level > Protection::Authentication)?;
        Some(Box::new(Protected { context: self.context?, encrypt: level == Protection::Privacy, max_plain }))
    }
}

struct Protected {
    context: ClientCtx,
    encrypt: bool,
    max_plain: usize,
}

impl Cipher for Protected {
    fn max_plain(&self) -> usize {
        self.max_plain
    }

    fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>, ProtocolError> {
        Ok(self.context.wrap(self.encrypt, plain)?.to_vec())
    }

    fn unwrap(&mut self, wrapped: &[u8], plain: &mut ReadBuf) -> Result<(), ProtocolError> {
        plain.extend(&self.context.unwrap(wrapped)?);
        Ok(())
    }
}
