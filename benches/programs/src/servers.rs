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
use tideweir::{Broadcast, Bytes, Order, Server, Slow};
use tideweir_http::{Body, content};
use tideweir_thrift::{Client, Transport};
use tokio::net::TcpListener;

use crate::gateway::{GatewayService, LocksService, StoreService};
use crate::handler::LockedReader;
use crate::stand_in::StandIn;
use crate::stream;

pub async fn serve(address: &str, role: &[&str]) -> Result<()> {
    let pages = tideweir_http::service(async |_, request| hello(request).await.map(Body::from));
    let locks = StandIn { is_slow: |key| key == "slow lock" };
    let store =
        StandIn { is_slow: |key| key == "slow value" || (key == "sometimes slow" && fastrand::u32(..100) == 0) };
    match *role {
        ["http"] => Server::new(pages).serve(address).await?,
        ["hyper"] => hyper(address, true).await?,
        ["hyper-unflushed"] => hyper(address, false).await?,
        ["stream"] => Server::new(tideweir_http::service(async |_, _| long())).serve(address).await?,
        ["skip"] => broadcast(address, Slow::Skip).await?,
        ["close"] => broadcast(address, Slow::Close).await?,
        ["locks"] => Server::new(LocksService::new(locks)).serve(address).await?,
        ["store"] => Server::new(StoreService::new(store)).serve(address).await?,
        ["serial-store"] => Server::new(StoreService::new(store)).order(Order::Serial).serve(address).await?,
        ["gateway", locks, store] => {
            Server::new(GatewayService::new(LockedReader::new(locks, store)?)).serve(address).await?
        }
        ["learning-gateway", locks, store] => {
            let settings = Client::builder().transport(Transport::Header);
            let reader = LockedReader { locks: settings.build(locks)?.into(), store: settings.build(store)?.into() };
            Server::new(GatewayService::new(reader)).serve(address).await?
        }
        _ => bail!("there is no server {role:?}"),
    }
    Ok(())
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
