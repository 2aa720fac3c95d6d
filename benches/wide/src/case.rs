//! What a row times, and which libraries can do it.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tideweir::net::Address;
use tideweir_thrift::{Protocol, Transport};
use tokio::runtime::{Builder, Runtime};

use crate::wait::Wait;

#[derive(Clone, Copy, PartialEq)]
pub struct Case {
    pub side: Side,
    pub work: Work,
    pub protocol: Protocol,
    pub transport: Transport,
    pub zlib: bool,
    pub socket: Socket,
    pub wait: Wait,
    /// The load's connections, or the tasks or threads that share a client.
    pub callers: usize,
    /// Calls in flight on each of the load's connections.
    pub depth: usize,
    pub threads: usize,
    /// Our server starts its threads itself, in place of a runtime with work stealing.
    pub own_threads: bool,
    pub mimalloc: bool,
    pub interface: Interface,
}

/// The end that is timed.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Server,
    Client,
}

/// A method, with a number of products or bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Search(usize),
    Store(usize),
    Mirror(usize),
    Quote(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Socket {
    Tcp,
    Unix,
    Tls,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Interface {
    Async,
    Blocking,
    /// Run-time values, with no generated code.
    Dynamic,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Library {
    Tideweir,
    Volo,
    VoloMultiplex,
    ApacheRust,
    ApacheCpp,
    /// tideweir on the [plain](Case::plain) case, which stands in where there is no peer.
    Plain,
    Floor,
}

impl Case {
    /// The same calls in framed binary, through generated code.
    pub fn plain(self) -> Self {
        let (protocol, transport) = (Protocol::Binary, Transport::Framed);
        Self { protocol, transport, zlib: false, interface: Interface::Async, ..self }
    }

    pub fn peers(&self) -> Vec<Library> {
        let all = [Library::Volo, Library::VoloMultiplex, Library::ApacheRust, Library::ApacheCpp];
        let peers: Vec<_> = all.into_iter().filter(|&peer| self.suits(peer)).collect();
        if peers.is_empty() { vec![Library::Plain] } else { peers }
    }

    pub fn suits(&self, library: Library) -> bool {
        let is_server = self.side == Side::Server;
        let is_json = self.protocol == Protocol::Json;
        let is_simple = matches!(self.transport, Transport::Framed | Transport::Buffered);
        match library {
            Library::Tideweir | Library::Plain => true,
            // Its compact protocol loses its place after a nested struct.
            Library::Volo | Library::VoloMultiplex => {
                (is_simple || self.transport == Transport::TtHeader)
                    && self.protocol == Protocol::Binary
                    && self.socket != Socket::Tls
                    && self.interface == Interface::Async
            }
            // It needs a thread for each connection, and its frames end at 16 MB.
            Library::ApacheRust if is_server => {
                let fits = self.transport == Transport::Buffered || !self.work.is_huge();
                is_simple && !is_json && fits && self.wait == Wait::No && self.callers <= 1000
            }
            Library::ApacheRust => {
                self.interface == Interface::Blocking
                    || self.socket == Socket::Tls
                    || self.protocol == Protocol::Compact
            }
            // Version 0.17 fails to inflate most calls.
            Library::ApacheCpp => {
                is_server && !self.zlib && (is_json || matches!(self.transport, Transport::Header | Transport::Http))
            }
            Library::Floor => is_server && *self == self.plain() && self.socket != Socket::Tls && self.wait == Wait::No,
        }
    }

    pub fn runtime(&self) -> Result<Runtime> {
        Ok(match self.threads {
            1 => Builder::new_current_thread().enable_all().build()?,
            threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build()?,
        })
    }
}

impl Work {
    fn is_huge(self) -> bool {
        matches!(self, Self::Search(20_000..) | Self::Store(20_000..) | Self::Mirror(16_000_000..))
    }
}

impl Library {
    pub fn named(name: &str) -> Result<Self> {
        use Library::*;
        let all = [Tideweir, Volo, VoloMultiplex, ApacheRust, ApacheCpp, Plain, Floor];
        let found = all.into_iter().find(|library| format!("{library:?}").eq_ignore_ascii_case(name));
        found.with_context(|| format!("{name} is none of {all:?}"))
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Tideweir => "tideweir",
            Self::Volo => "Volo",
            Self::VoloMultiplex => "Volo, multiplex",
            Self::ApacheRust => "Apache Rust",
            Self::ApacheCpp => "Apache C++",
            Self::Plain => "no peer: our framed binary",
            Self::Floor => "floor",
        }
    }
}

/// Where a server listens, and the folder that holds its certificate and Unix socket.
pub struct Place {
    pub folder: PathBuf,
    pub port: u16,
}

impl Place {
    pub fn address(&self, case: &Case) -> Address {
        if case.socket == Socket::Unix { Address::Unix(self.path()) } else { Address::Ip(self.ip()) }
    }

    pub fn ip(&self) -> SocketAddr {
        ([127, 0, 0, 1], self.port).into()
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(format!("{}.socket", self.port))
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.join("certificate.pem")
    }

    pub fn key(&self) -> PathBuf {
        self.folder.join("key.pem")
    }
}
