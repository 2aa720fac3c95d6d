use std::fs::File;
use std::io::{self, Read};

use anyhow::Context;
use tideweir::buffer::WriteBuf;
use tideweir::client::CallOptions;
use tideweir_thrift::dynamic::Method;
use tideweir_thrift::{Bytes, Client, ClientError, Protocol, Reply, Str};

use crate::arguments::Records;
use crate::terminal::{misuse, printable};

/// The most memory for encoded arguments.
const MAX_SIZE: usize = 1 << 30;

/// The calls to make: one method, and arguments that are encoded beforehand and used in turn.
pub struct Workload {
    pub method: Method,
    name: Str,
    oneway: bool,
    options: CallOptions,
    /// All the argument structs end to end, and the bounds between them.
    bodies: Bytes,
    bounds: Vec<u32>,
}

impl Workload {
    /// `json` is an object, or `@file` or `-` for JSON Lines.
    pub fn new(method: Method, json: &str, protocol: Protocol, options: CallOptions) -> anyhow::Result<Self> {
        let (bodies, bounds) = match (json, json.strip_prefix('@')) {
            ("-" | "@-", _) => encode_lines(&method, protocol, io::stdin(), "standard input")?,
            (_, Some(path)) => {
                let file = File::open(path).with_context(|| format!("cannot read {path}"))?;
                encode_lines(&method, protocol, file, path)?
            }
            (_, None) => {
                let body = method.encode_json(protocol, json.as_bytes()).map_err(misuse)?;
                let bounds = vec![0, body.len() as u32];
                (body, bounds)
            }
        };
        Ok(Self { name: method.name().into(), oneway: method.is_oneway(), method, options, bodies, bounds })
    }

    /// Makes the call with this number. A oneway call has no reply.
    #[inline]
    pub async fn call(&self, client: &Client, number: u64) -> Result<Option<Reply>, ClientError> {
        if self.oneway {
            return client.oneway_with(self.name.clone(), self.body(number), &self.options).await.map(|()| None);
        }
        client.call_with(self.name.clone(), self.body(number), &self.options).await.map(Some)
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

    #[inline]
    fn body(&self, number: u64) -> WriteBuf {
        let index = (number % (self.bounds.len() as u64 - 1)) as usize;
        let range = self.bounds[index] as usize..self.bounds[index + 1] as usize;
        if range.len() >= WriteBuf::LINK_FROM {
            return self.bodies.slice(range).into();
        }
        // A slice would have all threads contend for one reference count.
        let mut body = WriteBuf::new();
        body.put(&self.bodies[range]);
        body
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
