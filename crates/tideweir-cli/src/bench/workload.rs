use std::fs::File;
use std::io::{self, Read};

use anyhow::Context;
use tideweir::client::CallOptions;
use tideweir_thrift::dynamic::Method;
use tideweir_thrift::{Bytes, Call, Protocol, Reply, Str};

use crate::arguments::{Records, mistaken};
use crate::connect::ConnectArgs;
use crate::terminal::{misuse, printable};

/// The most memory for encoded arguments.
const MAX_SIZE: usize = 1 << 30;
/// How many calls are kept ready to send, which takes a buffer each.
const MOST_READY: usize = 4096;

/// The calls to make: one method, and arguments that are encoded beforehand and used in turn.
pub struct Workload {
    pub method: Method,
    pub oneway: bool,
    pub options: CallOptions,
    name: Str,
    protocol: Protocol,
    /// All the argument structs end to end, and the bounds between them.
    bodies: Bytes,
    bounds: Vec<u32>,
    ready: Vec<Call>,
}

impl Workload {
    /// `json` is an object, or `@file` or `-` for JSON Lines.
    pub fn new(method: Method, json: &str, connect: &ConnectArgs) -> anyhow::Result<Self> {
        let protocol = connect.protocol;
        let (bodies, bounds) = match (json, json.strip_prefix('@')) {
            ("-" | "@-", _) => encode_lines(&method, protocol, io::stdin(), "standard input")?,
            (_, Some(path)) => {
                let file = File::open(path).with_context(|| format!("cannot read {path}"))?;
                encode_lines(&method, protocol, file, path)?
            }
            (_, None) => {
                let body = method.encode_json(protocol, json.as_bytes()).map_err(|error| mistaken(json, error))?;
                let bounds = vec![0, body.len() as u32];
                (body, bounds)
            }
        };
        let name = connect.service.as_ref().map_or(method.name().into(), |label| format!("{label}:{}", method.name()));
        let (oneway, options, count) = (method.is_oneway(), connect.call_options(), bounds.len() - 1);
        let workload = Self { method, oneway, options, name: name.into(), protocol, bodies, bounds, ready: Vec::new() };
        Ok(Self { ready: (0..count.min(MOST_READY)).map(|index| workload.build(index)).collect(), ..workload })
    }

    /// The call with this number. Unless it is ready, it is built in `room`.
    #[inline]
    pub fn call<'a>(&'a self, number: u64, room: &'a mut Option<Call>) -> &'a Call {
        let index = (number % (self.bounds.len() as u64 - 1)) as usize;
        self.ready.get(index).unwrap_or_else(|| room.insert(self.build(index)))
    }

    /// What a reply holds in place of a return value, if anything.
    #[inline]
    pub fn fault(&self, reply: &Reply) -> Option<String> {
        if self.method.has_returned(reply.protocol, &reply.body) {
            return None;
        }
        match self.method.decode_reply(reply.protocol, &reply.body) {
            Ok(outcome) => outcome.exception().map(|name| format!("the method threw {name}")),
            Err(error) => Some(printable(error)),
        }
    }

    fn build(&self, index: usize) -> Call {
        let body = self.bodies.slice(self.bounds[index] as usize..self.bounds[index + 1] as usize);
        Call::new(self.name.clone(), self.protocol, body.into())
    }
}

fn encode_lines(
    method: &Method,
    protocol: Protocol,
    input: impl Read,
    name: &str,
) -> anyhow::Result<(Bytes, Vec<u32>)> {
    let (mut records, mut bodies, mut bounds) = (Records::new(input), Vec::new(), vec![0]);
    while let Some((line, json)) = records.next().with_context(|| format!("cannot read {name}"))? {
        let body =
            method.encode_json(protocol, json).map_err(|error| misuse(format!("{name}, line {line}: {error}")))?;
        if bodies.len() + body.len() + size_of_val(&bounds[..]) > MAX_SIZE {
            return Err(misuse(format!("{name}, line {line}: the arguments so far take more than 1 GiB")));
        }
        bodies.extend_from_slice(&body);
        bounds.push(bodies.len() as u32);
    }
    if bodies.is_empty() {
        return Err(misuse(format!("{name} holds no arguments")));
    }
    Ok((bodies.into(), bounds))
}
