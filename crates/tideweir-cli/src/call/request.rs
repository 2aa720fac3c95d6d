use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::anyhow;
use serde_json::value::RawValue;
use tideweir_idl::Schema;
use tideweir_thrift::dynamic::Method;
use tideweir_thrift::{Bytes, Protocol};

use crate::terminal::{misuse, printable};

/// A call that is ready to send.
pub struct Request {
    pub method: Method,
    pub body: Bytes,
}

/// Turns JSON into requests.
#[derive(Clone)]
pub enum Encoder {
    /// The JSON is the arguments of this method.
    Fixed(Method, Protocol),
    /// The JSON is a [`Named`] call. The map has the methods named so far.
    Named(Arc<Schema>, HashMap<String, Method>, Protocol),
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Named<'a> {
    method: String,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

impl Encoder {
    pub fn encode(&mut self, json: &[u8]) -> anyhow::Result<Request> {
        self.try_encode(json).map_err(misuse)
    }

    fn try_encode(&mut self, json: &[u8]) -> anyhow::Result<Request> {
        let (method, json, protocol) = match self {
            Self::Fixed(method, protocol) => (method, json, protocol),
            Self::Named(schema, found, protocol) => {
                let call: Named = serde_json::from_slice(json).map_err(|error| {
                    anyhow!(r#"expected {{"method": NAME, "arguments": {{...}}}}: {}"#, printable(error))
                })?;
                let method = match found.entry(call.method) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => {
                        let method = Method::find(schema.clone(), entry.key())?;
                        entry.insert(method)
                    }
                };
                (method, call.arguments.map_or("{}", RawValue::get).as_bytes(), protocol)
            }
        };
        Ok(Request { body: method.encode_json(*protocol, json)?, method: method.clone() })
    }
}
