//! Apache's Rust server and client, and its C++ server. All take a thread for each connection.

use std::io::{BufReader, BufWriter, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use thrift::protocol::*;
use thrift::server::TServer;
use thrift::transport::*;
use tideweir_thrift::{Encode, Protocol, Transport};

use self::generated::*;
use crate::case::{Case, Place, Socket};
use crate::meter::{self, Meter};
use crate::samples::{self, Exchange};

#[allow(warnings, clippy::all)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/with_apache.rs"));
}

struct Handler(Page);

impl ShopSyncHandler for Handler {
    fn handle_search(&self, query: Query) -> thrift::Result<Page> {
        Ok(Page { products: samples::first(&self.0.products, query.limit), total: self.0.total })
    }

    fn handle_store(&self, products: Vec<Product>) -> thrift::Result<i64> {
        Ok(products.iter().map(|product| product.offers.len() as i64).sum())
    }

    fn handle_mirror(&self, data: Vec<u8>) -> thrift::Result<Vec<u8>> {
        Ok(data)
    }

    fn handle_quote(&self, text: String) -> thrift::Result<String> {
        Ok(text)
    }
}

pub fn serve(case: Case, place: &Place) -> Result<()> {
    let (reads, writes): (Box<dyn TReadTransportFactory>, Box<dyn TWriteTransportFactory>) = match case.transport {
        Transport::Framed => (Box::new(FramedOverBuffered), Box::new(FramedOverBuffered)),
        _ => (Box::new(TBufferedReadTransportFactory::new()), Box::new(TBufferedWriteTransportFactory::new())),
    };
    let (inputs, outputs): (Box<dyn TInputProtocolFactory>, Box<dyn TOutputProtocolFactory>) = match case.protocol {
        Protocol::Binary => {
            (Box::new(TBinaryInputProtocolFactory::new()), Box::new(TBinaryOutputProtocolFactory::new()))
        }
        _ => (Box::new(TCompactInputProtocolFactory::new()), Box::new(TCompactOutputProtocolFactory::new())),
    };
    let processor = ShopSyncProcessor::new(Handler(convert(&samples::catalogue())));
    let mut server = TServer::new(reads, inputs, writes, outputs, processor, case.callers + 1);
    Ok(match case.socket {
        Socket::Tcp => server.listen(place.ip()),
        Socket::Unix => server.listen_uds(place.path()),
        Socket::Tls => {
            let chain = vec![CertificateDer::from_pem_file(place.certificate())?];
            let key = PrivateKeyDer::from_pem_file(place.key())?;
            let tls = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
            server.listen_tls(place.ip(), Arc::new(tls.with_no_client_auth().with_single_cert(chain, key)?))
        }
    }?)
}

/// Without a buffer beneath it, the framed transport reads and writes each length with a system call of its own.
struct FramedOverBuffered;

impl TReadTransportFactory for FramedOverBuffered {
    fn create(&self, channel: Box<dyn Read + Send>) -> Box<dyn TReadTransport + Send> {
        Box::new(TFramedReadTransport::new(BufReader::new(channel)))
    }
}

impl TWriteTransportFactory for FramedOverBuffered {
    fn create(&self, channel: Box<dyn Write + Send>) -> Box<dyn TWriteTransport + Send> {
        Box::new(TFramedWriteTransport::new(BufWriter::new(channel)))
    }
}

/// Calls on the framed transport.
pub fn call(case: Case, place: &Place, meter: &'static Meter) -> Result<()> {
    let exchange = &*Box::leak(Box::new(Exchange::of(case.work)));
    let (address, mut roots) = (place.ip(), RootCertStore::empty());
    roots.add(CertificateDer::from_pem_file(place.certificate())?)?;
    let tls = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let tls = &*Box::leak(Box::new(Arc::new(tls.with_root_certificates(roots).with_no_client_auth())));
    meter::run_threads(case.callers, move || {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        if case.socket == Socket::Tls {
            let channel = TTlsClientChannel::with_stream(stream, address.ip().into(), tls.clone())?;
            return call_on(channel, case.protocol, exchange, meter);
        }
        call_on(TTcpChannel::with_stream(stream), case.protocol, exchange, meter)
    })
}

fn call_on(channel: impl TIoChannel, protocol: Protocol, exchange: &Exchange, meter: &Meter) -> Result<()> {
    let (reads, writes) = channel.split()?;
    let reads = TFramedReadTransport::new(BufReader::new(reads));
    let writes = TFramedWriteTransport::new(BufWriter::new(writes));
    if protocol == Protocol::Compact {
        let client = ShopSyncClient::new(TCompactInputProtocol::new(reads), TCompactOutputProtocol::new(writes));
        return keep_calling(client, exchange, meter);
    }
    let client = ShopSyncClient::new(TBinaryInputProtocol::new(reads, true), TBinaryOutputProtocol::new(writes, true));
    keep_calling(client, exchange, meter)
}

fn keep_calling(mut client: impl TShopSyncClient, exchange: &Exchange, meter: &Meter) -> Result<()> {
    match exchange {
        Exchange::Search(query, page) => {
            let (query, page): (Query, Page) = (convert(query), convert(page));
            loop {
                meter.count(client.search(query.clone())? == page);
            }
        }
        Exchange::Mirror(data) => loop {
            meter.count(client.mirror(data.to_vec())? == *data);
        },
        _ => anyhow::bail!("no row makes this call with Apache's client"),
    }
}

#[allow(deprecated, reason = "tideweir uses ring too")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn convert<T: TSerializable>(value: &impl Encode) -> T {
    T::read_from_in_protocol(&mut TBinaryInputProtocol::new(&samples::binary(value)[..], true))
        .expect("the IDL is the same")
}

/// Becomes the C++ server.
pub fn serve_cpp(case: Case, place: &Place) -> Result<()> {
    let catalogue = place.folder.join("catalogue");
    fs::write(&catalogue, samples::binary(&samples::catalogue()))?;
    let settings = [place.port.to_string(), case.transport.to_string(), case.protocol.to_string().to_lowercase()];
    Err(Command::new(build_cpp()?).args(settings).arg(catalogue).exec().into())
}

/// Compiles the C++ server, unless it is newer than its sources.
pub fn build_cpp() -> Result<PathBuf> {
    let (here, program) =
        (Path::new(env!("CARGO_MANIFEST_DIR")), env::current_exe()?.with_file_name("wide-apache-cpp"));
    let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    if ["apache.cpp", "shop.thrift"].iter().any(|source| changed(&here.join(source)) > changed(&program)) {
        let mut compiler = Command::new("g++");
        compiler.args(["-O3", "-std=c++17", "-I", env!("OUT_DIR")]).arg(here.join("apache.cpp"));
        let status = compiler.args(["-lthriftz", "-lthrift", "-pthread", "-o"]).arg(&program).status();
        ensure!(status.context("cannot run g++")?.success(), "the C++ server needs libthrift-dev and libboost-dev");
    }
    Ok(program)
}
