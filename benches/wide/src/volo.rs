//! Volo's server and client, in either of their modes.

use std::time::Duration;

use anyhow::{Result, anyhow};
use pilota::thrift::Message;
use pilota::thrift::binary::TBinaryProtocol;
use pilota::{Bytes, FastStr};
use tideweir_thrift::{Encode, Transport};
use volo::net::Address;
use volo_thrift::ServerError;
use volo_thrift::codec::default::DefaultMakeCodec;
use volo_thrift::codec::default::framed::MakeFramedCodec;
use volo_thrift::codec::default::thrift::MakeThriftCodec;
use volo_thrift::codec::default::ttheader::MakeTTHeaderCodec;

use self::with_volo::shop::{Page, Product, Query, Shop, ShopClient, ShopClientBuilder, ShopServer};
use crate::case::{Case, Place, Socket};
use crate::meter::{self, Meter};
use crate::samples::{self, Exchange};
use crate::wait::Wait;

include!(concat!(env!("OUT_DIR"), "/with_volo.rs"));

struct Handler(Page, Wait);

impl Shop for Handler {
    async fn search(&self, query: Query) -> Result<Page, ServerError> {
        self.1.pass().await;
        Ok(Page { products: samples::first(&self.0.products, query.limit), total: self.0.total })
    }

    async fn store(&self, products: Vec<Product>) -> Result<i64, ServerError> {
        Ok(products.iter().map(|product| product.offers.len() as i64).sum())
    }

    async fn mirror(&self, data: Bytes) -> Result<Bytes, ServerError> {
        Ok(data)
    }

    async fn quote(&self, text: FastStr) -> Result<FastStr, ServerError> {
        Ok(text)
    }
}

pub fn serve(case: Case, place: &Place, multiplex: bool) -> Result<()> {
    let codec = DefaultMakeCodec::new(MakeTTHeaderCodec::new(framed(MakeThriftCodec::new())));
    let server = ShopServer::new(Handler(convert(&samples::catalogue()), case.wait)).make_codec(codec);
    case.runtime()?.block_on(server.multiplex(multiplex).run(address(&case, place)?)).map_err(|error| anyhow!(error))
}

pub fn call(case: Case, place: &Place, meter: &'static Meter, multiplex: bool) -> Result<()> {
    let exchange = &*Box::leak(Box::new(Exchange::of(case.work)));
    let codec = MakeThriftCodec::new();
    let patience = Some(Duration::from_secs(30));
    case.runtime()?.block_on(async {
        let builder = ShopClientBuilder::new("shop").address(address(&case, place)?).multiplex(multiplex);
        let builder = builder.connect_timeout(patience).rpc_timeout(patience);
        let client = match case.transport {
            Transport::Buffered => builder.make_codec(DefaultMakeCodec::new(codec)).build(),
            Transport::Framed => builder.make_codec(DefaultMakeCodec::new(framed(codec))).build(),
            _ => builder.make_codec(DefaultMakeCodec::new(MakeTTHeaderCodec::new(framed(codec)))).build(),
        };
        meter::run_all((0..case.callers).map(|_| keep_calling(client.clone(), exchange, meter))).await
    })
}

async fn keep_calling(client: ShopClient, exchange: &Exchange, meter: &Meter) -> Result<()> {
    match exchange {
        Exchange::Search(query, page) => {
            let (query, page): (Query, Page) = (convert(query), convert(page));
            loop {
                meter.count(client.search(query.clone()).await? == page);
            }
        }
        Exchange::Store(products, offers) => {
            let products: Vec<Product> = products.iter().map(convert).collect();
            loop {
                meter.count(client.store(products.clone()).await? == *offers);
            }
        }
        Exchange::Mirror(data) => loop {
            meter.count(client.mirror(data.clone()).await? == *data);
        },
        Exchange::Quote(text) => {
            let text = FastStr::new(text);
            loop {
                meter.count(client.quote(text.clone()).await? == text);
            }
        }
    }
}

fn framed(codec: MakeThriftCodec) -> MakeFramedCodec<MakeThriftCodec> {
    MakeFramedCodec::new(codec).with_max_frame_size(100 << 20)
}

fn address(case: &Case, place: &Place) -> Result<Address> {
    Ok(match case.socket {
        Socket::Unix => std::os::unix::net::SocketAddr::from_pathname(place.path())?.into(),
        _ => place.ip().into(),
    })
}

fn convert<T: Message>(value: &impl Encode) -> T {
    T::decode(&mut TBinaryProtocol::new(&mut samples::binary(value), true)).expect("the IDL is the same")
}
