//! The client's side: the codec, and a client that takes arguments already encoded.

mod builder;
mod codec;
mod error;
mod handle;
mod hint;
mod http;
mod message;
mod sasl;

pub use builder::ClientBuilder;
pub use codec::ClientCodec;
pub use error::ClientError;
pub use handle::Client;
pub use message::{Call, Reply};
pub use sasl::Sasl;
#[cfg(feature = "kerberos")]
pub use sasl::{Kerberos, Protection};
