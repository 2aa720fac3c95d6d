//! HTTP/1.1 for tideweir, as a codec for servers and for clients.
//!
//! A [`service`] runs on [`tideweir::Server`], and so has its pipelining, flow control, pools and stats. Requests and
//! responses are the types of the [`http`] crate.
//!
//! ```
//! use tideweir::Server;
//! use tideweir_http::{Client, service, text};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let hello = service(async |_, request| text(format!("you asked for {}", request.uri())));
//! let server = Server::new(hello).bind("127.0.0.1:0")?;
//!
//! let client = Client::new(format!("http://{}", server.address()))?;
//! assert_eq!(client.get("/tides").await?.body(), "you asked for /tides");
//! # Ok(()) }
//! ```

mod client;
mod message;
mod server;

pub use client::{Client, ClientBuilder, ClientCodec, Download, Url, UrlError};
pub use http::{self, Method, Request, Response, StatusCode, header};
pub use server::{Body, BodySender, ServerCodec, Tag, content, service, status, text};

/// Marks a 503 that admission sent, whose request has not run. A handler cannot send it, even by passing one on.
const NOT_RUN: &str = "tideweir-not-run";
