mod builder;
mod codec;
mod cookies;
mod handle;
mod request;
mod response;
mod url;

pub use builder::ClientBuilder;
pub use codec::ClientCodec;
pub use handle::{Client, Download};
pub use url::{Url, UrlError};
