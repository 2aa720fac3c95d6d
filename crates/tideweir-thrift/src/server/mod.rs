//! The server's side: the codec, what it hands to a service, and wrappers around services.

mod codec;
mod gatekeeping;
mod http;
mod methods;
mod multiplexed;
mod packed;
mod request;
mod response;
mod sasl;
mod tag;

pub use codec::ServerCodec;
pub use methods::{Method, Methods};
pub use multiplexed::Multiplexed;
pub(crate) use packed::decoder;
pub use request::Request;
pub use response::Response;
pub use sasl::{RequireSasl, SaslUser};
pub use tag::Tag;
