//! tideweir's server and clients, on their default settings.

use anyhow::{Result, anyhow};
use tideweir::client::Options;
use tideweir::net::tls::{ClientTls, ServerTls};
use tideweir::{Server, Service};
use tideweir_thrift::dynamic::{Method, Schema};
use tideweir_thrift::{Bytes, Client, ClientBuilder, Context, Error, RequireSasl, Str, Transport};

use crate::case::{Case, Interface, Place, Socket};
use crate::meter::{self, Meter};
use crate::samples::{self, Exchange};
use crate::shop::{Page, Product, Query, Shop, ShopBlockingClient, ShopClient, ShopService};
use crate::wait::Wait;

struct Handler(Page, Wait);

impl Shop for Handler {
    async fn search(&self, _: &Context, query: Query) -> Result<Page, Error> {
        self.1.pass().await;
        Ok(Page { products: samples::first(&self.0.products, query.limit), total: self.0.total })
    }

    async fn store(&self, _: &Context, products: Vec<Product>) -> Result<i64, Error> {
        Ok(products.iter().map(|product| product.offers.len() as i64).sum())
    }

    async fn mirror(&self, _: &Context, data: Bytes) -> Result<Bytes, Error> {
        Ok(data)
    }

    async fn quote(&self, _: &Context, text: Str) -> Result<Str, Error> {
        Ok(text)
    }
}

pub fn serve(case: Case, place: &Place) -> Result<()> {
    let service = ShopService::new(Handler(samples::catalogue(), case.wait));
    match case.transport {
        Transport::Sasl => serve_with(RequireSasl::plain(service, |_, _| true), case, place),
        _ => serve_with(service, case, place),
    }
}

fn serve_with(service: impl Service, mut case: Case, place: &Place) -> Result<()> {
    let mut server = Server::new(service);
    if case.socket == Socket::Tls {
        server = server.tls(ServerTls::builder(place.certificate(), place.key()).build()?);
    }
    if case.own_threads {
        server = server.threads(std::mem::replace(&mut case.threads, 1));
    }
    Ok(case.runtime()?.block_on(server.serve(&place.address(&case)))?)
}

pub fn options(case: &Case, place: &Place) -> Result<Options> {
    Ok(match case.socket {
        Socket::Tls => Options::new().tls(ClientTls::builder().trust(place.certificate()).build()?),
        _ => Options::new(),
    })
}

pub fn builder(case: &Case, place: &Place) -> Result<ClientBuilder> {
    let options = options(case, place)?;
    Ok(Client::builder().protocol(case.protocol).transport(case.transport).zlib(case.zlib).options(|_| options))
}

/// Calls for ever. Given `.await`, it is for the async client.
macro_rules! keep_calling {
    ($client:ident, $exchange:ident, $meter:ident $(, .$await:tt)?) => {
        loop {
            $meter.count(match $exchange {
                Exchange::Search(query, page) => $client.search(query)$(.$await)?? == *page,
                Exchange::Store(products, offers) => $client.store(products)$(.$await)?? == *offers,
                Exchange::Mirror(data) => $client.mirror(data.clone())$(.$await)?? == *data,
                Exchange::Quote(text) => $client.quote(text)$(.$await)?? == *text,
            });
        }
    };
}

pub fn call(case: Case, place: &Place, meter: &'static Meter) -> Result<()> {
    let exchange = &*Box::leak(Box::new(Exchange::of(case.work)));
    let raw = builder(&case, place)?.build(place.address(&case).to_string())?;
    let client: &ShopClient = Box::leak(Box::new(raw.clone().into()));
    match case.interface {
        Interface::Async => {
            let caller = |_| async move { keep_calling!(client, exchange, meter, .await) };
            case.runtime()?.block_on(meter::run_all((0..case.callers).map(caller)))
        }
        Interface::Blocking => meter::run_threads(case.callers, move || {
            let client: ShopBlockingClient = client.blocking();
            keep_calling!(client, exchange, meter)
        }),
        Interface::Dynamic => {
            let caller = |_| call_with_values(raw.clone(), exchange, meter);
            case.runtime()?.block_on(meter::run_all((0..case.callers).map(caller)))
        }
    }
}

async fn call_with_values(client: Client, exchange: &Exchange, meter: &Meter) -> Result<()> {
    let protocol = client.protocol();
    let (name, arguments, result) = exchange.encode(protocol);
    let method =
        Method::find(Schema::parse(include_str!("../shop.thrift")).map_err(|error| anyhow!("{error}"))?, name)?;
    let (arguments, expected) =
        (method.arguments().decode(protocol, &arguments)?, method.decode_reply(protocol, &result)?);
    loop {
        let reply = client.call(name, method.arguments().encode(protocol, &arguments)?.into()).await?;
        meter.count(method.decode_reply(protocol, &reply.body)?.value() == expected.value());
    }
}
