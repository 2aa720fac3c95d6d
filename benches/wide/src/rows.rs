//! The rows. Each changes one thing, or as few as it must, in a base case.

use tideweir_thrift::Protocol::{Binary, Compact, Json};
use tideweir_thrift::Transport::{Buffered, Framed, Header, Http, Sasl, TtHeader};

use crate::case::Interface::{Async, Blocking, Dynamic};
use crate::case::Socket::{Tcp, Tls, Unix};
use crate::case::Work::{Mirror, Quote, Search, Store};
use crate::case::{Case, Side};
use crate::wait::Wait;

pub struct Row {
    pub section: &'static str,
    pub name: &'static str,
    pub case: Case,
}

const SERVER: Case = Case {
    side: Side::Server,
    work: Search(1),
    protocol: Binary,
    transport: Framed,
    zlib: false,
    socket: Tcp,
    wait: Wait::No,
    callers: 16,
    depth: 16,
    threads: 1,
    own_threads: false,
    mimalloc: false,
    interface: Async,
};
const SINGLY: Case = Case { depth: 1, ..SERVER };
const FEW: Case = Case { callers: 4, ..SINGLY };
const ALONE: Case = Case { callers: 1, ..SINGLY };

const CLIENT: Case = Case { side: Side::Client, callers: 64, ..SINGLY };
const FEW_TASKS: Case = Case { callers: 4, ..CLIENT };
const ONE_TASK: Case = Case { callers: 1, ..CLIENT };

#[rustfmt::skip]
const SECTIONS: &[(&str, &[(&str, Case)])] = &[
    ("Server: protocols and transports", &[
        ("base: framed binary", SERVER),
        ("framed compact", Case { protocol: Compact, ..SERVER }),
        ("framed JSON", Case { protocol: Json, ..SERVER }),
        ("buffered binary", Case { transport: Buffered, ..SERVER }),
        ("buffered compact", Case { transport: Buffered, protocol: Compact, ..SERVER }),
        ("buffered JSON, storing 100 products", Case { transport: Buffered, protocol: Json, work: Store(100), ..FEW }),
        ("THeader binary", Case { transport: Header, ..SERVER }),
        ("THeader compact", Case { transport: Header, protocol: Compact, ..SERVER }),
        ("THeader with zlib", Case { transport: Header, zlib: true, ..SERVER }),
        ("THeader with zlib, storing 100 products", Case { transport: Header, zlib: true, work: Store(100), ..FEW }),
        ("TTHeader binary", Case { transport: TtHeader, ..SERVER }),
        ("SASL", Case { transport: Sasl, ..SERVER }),
        ("HTTP, one at a time", Case { transport: Http, ..SINGLY }),
        ("Unix socket", Case { socket: Unix, ..SERVER }),
        ("Unix socket, one at a time", Case { socket: Unix, ..SINGLY }),
        ("TLS", Case { socket: Tls, ..SERVER }),
        ("TLS, one at a time", Case { socket: Tls, ..SINGLY }),
        ("TLS, 1 MB each way", Case { socket: Tls, work: Mirror(1_000_000), ..FEW }),
    ]),
    ("Server: handlers, connections and threads", &[
        ("the handler yields", Case { wait: Wait::Yield, ..SERVER }),
        ("it asks another task", Case { wait: Wait::Channel, ..SERVER }),
        ("it asks another task, one at a time", Case { wait: Wait::Channel, callers: 64, ..SINGLY }),
        ("it sleeps 1 ms, 64 connections", Case { wait: Wait::Timer, callers: 64, ..SERVER }),
        ("it sleeps 1 ms, 1,000 connections, one at a time", Case { wait: Wait::Timer, callers: 1000, ..SINGLY }),
        ("1 connection, one at a time", ALONE),
        ("64 connections, one at a time", Case { callers: 64, ..SINGLY }),
        ("1,000 connections, one at a time", Case { callers: 1000, ..SINGLY }),
        ("15,000 connections, one at a time", Case { callers: 15_000, ..SINGLY }),
        ("two threads of tokio's", Case { threads: 2, ..SERVER }),
        ("two threads of its own", Case { threads: 2, own_threads: true, ..SERVER }),
        ("mimalloc", Case { mimalloc: true, ..SERVER }),
    ]),
    ("Server: sizes", &[
        ("16 B each way", Case { work: Mirror(16), ..SERVER }),
        ("4 kB each way", Case { work: Mirror(4000), ..SERVER }),
        ("100 kB each way", Case { work: Mirror(100_000), ..FEW }),
        ("1 MB each way", Case { work: Mirror(1_000_000), ..FEW }),
        ("1 MB of text each way", Case { work: Quote(1_000_000), ..FEW }),
        ("6.4 MB each way", Case { work: Mirror(6_400_000), ..ALONE }),
        ("64 MB each way", Case { work: Mirror(64_000_000), ..ALONE }),
        ("64 MB each way, buffered", Case { work: Mirror(64_000_000), transport: Buffered, ..ALONE }),
        ("finding 100 products", Case { work: Search(100), ..FEW }),
        ("finding 100 products, mimalloc", Case { work: Search(100), mimalloc: true, ..FEW }),
        ("storing 100 products", Case { work: Store(100), ..FEW }),
        ("finding 10,000 products", Case { work: Search(10_000), ..ALONE }),
        ("storing 10,000 products", Case { work: Store(10_000), ..ALONE }),
        ("storing 10,000 products, buffered", Case { work: Store(10_000), transport: Buffered, ..ALONE }),
    ]),
    ("Client: protocols and transports", &[
        ("base: framed binary", CLIENT),
        ("framed compact", Case { protocol: Compact, ..CLIENT }),
        ("framed JSON", Case { protocol: Json, ..CLIENT }),
        ("buffered binary", Case { transport: Buffered, ..CLIENT }),
        ("THeader binary", Case { transport: Header, ..CLIENT }),
        ("THeader with zlib", Case { transport: Header, zlib: true, ..CLIENT }),
        ("TTHeader binary", Case { transport: TtHeader, ..CLIENT }),
        ("SASL", Case { transport: Sasl, ..CLIENT }),
        ("HTTP", Case { transport: Http, ..CLIENT }),
        ("Unix socket", Case { socket: Unix, ..CLIENT }),
        ("TLS", Case { socket: Tls, ..CLIENT }),
        ("TLS, 1 MB each way", Case { socket: Tls, work: Mirror(1_000_000), ..FEW_TASKS }),
    ]),
    ("Client: callers and sizes", &[
        ("1 task", ONE_TASK),
        ("1,000 tasks, and a handler that sleeps 1 ms", Case { callers: 1000, wait: Wait::Timer, ..CLIENT }),
        ("two threads", Case { threads: 2, ..CLIENT }),
        ("mimalloc", Case { mimalloc: true, ..CLIENT }),
        ("blocking, 1 thread", Case { interface: Blocking, ..ONE_TASK }),
        ("blocking, 16 threads", Case { interface: Blocking, callers: 16, ..CLIENT }),
        ("blocking, finding 100 products", Case { interface: Blocking, work: Search(100), ..ONE_TASK }),
        ("run-time values", Case { interface: Dynamic, ..CLIENT }),
        ("run-time values, storing 100 products", Case { interface: Dynamic, work: Store(100), ..FEW_TASKS }),
        ("16 B each way", Case { work: Mirror(16), ..CLIENT }),
        ("1 MB each way", Case { work: Mirror(1_000_000), ..FEW_TASKS }),
        ("1 MB of text each way", Case { work: Quote(1_000_000), ..FEW_TASKS }),
        ("64 MB each way", Case { work: Mirror(64_000_000), ..ONE_TASK }),
        ("finding 100 products", Case { work: Search(100), ..FEW_TASKS }),
        ("storing 100 products", Case { work: Store(100), ..FEW_TASKS }),
        ("finding 10,000 products", Case { work: Search(10_000), ..ONE_TASK }),
    ]),
];

pub fn all() -> Vec<Row> {
    SECTIONS
        .iter()
        .flat_map(|&(section, rows)| rows.iter().map(move |&(name, case)| Row { section, name, case }))
        .collect()
}
