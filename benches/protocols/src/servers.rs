//! The servers under test. Both HTTP servers run the same handler and send the same headers.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, bail};
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tideweir::codec::Lines;
use tideweir::{Broadcast, Bytes, Server, Slow};
use tideweir_http::{Body, content};
use tokio::net::TcpListener;

use crate::stream;

pub async fn serve(kind: &str, address: &str) -> Result<()> {
    let pages = tideweir_http::service(async |_, request| hello(request).await.map(Body::from));
    match kind {
        "tideweir" => Ok(Server::new(pages).serve(address).await?),
        "hyper" => hyper(address, true).await,
        "hyper-unflushed" => hyper(address, false).await,
        "stream" => Ok(Server::new(tideweir_http::service(async |_, _| long())).serve(address).await?),
        "skip" => broadcast(address, Slow::Skip).await,
        "close" => broadcast(address, Slow::Close).await,
        _ => bail!("there is no server {kind}"),
    }
}

async fn hello<B>(request: Request<B>) -> Response<Bytes> {
    if request.uri().path() == "/wait" {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let mut response = Response::new(Bytes::from_static(b"Hello, World!"));
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("text/plain") });
    response
}

async fn hyper(address: &str, pipeline_flush: bool) -> Result<()> {
    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let pages = service_fn(async |request| Ok::<_, Infallible>(hello(request).await.map(Full::new)));
        tokio::spawn(
            http1::Builder::new().pipeline_flush(pipeline_flush).serve_connection(TokioIo::new(stream), pages),
        );
    }
}

/// Each piece is newly allocated, so memory would show any that piled up.
fn long() -> Response<Body> {
    const PIECE: usize = 50_000;
    let body = Body::produce(async |mut out| {
        for number in 0..stream::LENGTH / PIECE {
            out.send(vec![number as u8; PIECE]).await;
        }
        Ok(())
    });
    content("application/octet-stream", body)
}

/// An empty line subscribes, and any other is published.
async fn broadcast(address: &str, slow: Slow) -> Result<()> {
    let news = Broadcast::new(slow);
    let commands = tideweir::service(Lines::server, async move |cx, line| {
        if line.is_empty() {
            news.subscribe(cx.connection());
            return Bytes::new();
        }
        format!("{} took it, {} skipped in all", news.send(line).await, news.skipped()).into()
    });
    Ok(Server::new(commands).serve(address).await?)
}
