use std::sync::Arc;

use bytes::Bytes;
use tideweir_idl::{Field, Service, ServiceId};

use super::{Codec, Error, Json, Record, Schema, Shape, Value, decode};
use crate::protocol::{BinaryReader, CompactReader, Input, JsonReader, Limits, Reader};
use crate::{DecodeError, Protocol};

/// A method of a service in a schema: makes the body of a call, and reads that of its reply. It is cheap to clone.
///
/// ```
/// use tideweir_thrift::dynamic::{Method, Schema};
/// use tideweir_thrift::{Bytes, Protocol};
///
/// let schema = Schema::parse("service Calculator { i32 add(1: i32 a, 2: i32 b) }")?;
/// let add = Method::find(schema, "add")?;
///
/// let arguments = add.encode_json(Protocol::Compact, br#"{"a": 1, "b": 2}"#)?;
/// assert_eq!(arguments, [0x15, 2, 0x15, 4, 0][..]);
///
/// let outcome = add.decode_reply(Protocol::Compact, &Bytes::from_static(&[0x05, 0, 6, 0]))?;
/// assert_eq!(outcome.json().unwrap().to_string(), "3");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Method {
    schema: Arc<Schema>,
    service: ServiceId,
    index: usize,
    /// The fields of the reply's struct.
    results: Arc<[Field]>,
    limits: Limits,
}

impl Method {
    /// Finds `method`, `Service.method` or `file.Service.method`. Services in the files that were asked for come before
    /// those in files that they include.
    pub fn find(schema: impl Into<Arc<Schema>>, path: &str) -> Result<Self, Error> {
        let schema = schema.into();
        let (qualifier, name) = path.rsplit_once('.').unwrap_or(("", path));
        let is_named = |service: &Service| {
            ["", &service.name, &format!("{}.{}", schema[service.file].name, service.name)].contains(&qualifier)
        };
        let services: Vec<_> = schema.services().filter(|(_, service)| is_named(service)).collect();
        if services.is_empty() && qualifier.is_empty() {
            return Err(Error::new("the IDL defines no service"));
        } else if services.is_empty() {
            let names: Vec<_> = schema.services().map(|(_, service)| &*service.name).collect();
            return Err(Error::unknown("there is no service", qualifier, names.into_iter()));
        }

        let definition = |service| {
            schema.lineage(service).find_map(|id| Some((id, schema[id].methods.iter().position(|m| m.name == name)?)))
        };
        let (asked_for, included): (Vec<_>, Vec<_>) =
            services.iter().copied().partition(|(_, service)| schema.roots().contains(&service.file));
        for group in [asked_for, included] {
            let mut found: Vec<_> = group.into_iter().filter_map(|(id, _)| definition(id)).collect();
            found.sort_unstable();
            found.dedup();
            match found[..] {
                [] => {}
                [(service, index)] => {
                    let results = schema[service].methods[index].results().into();
                    return Ok(Self { schema: schema.clone(), service, index, results, limits: Limits::default() });
                }
                _ => {
                    let paths: Vec<_> = found.iter().map(|(id, _)| format!("`{}.{name}`", schema[*id].name)).collect();
                    return Err(Error::new(format!("several services have this method: write {}", paths.join(" or "))));
                }
            }
        }
        let mut names: Vec<_> = services.iter().flat_map(|(id, _)| schema.methods(*id)).map(|m| &*m.name).collect();
        names.sort_unstable();
        names.dedup();
        Err(Error::unknown("there is no method", name, names.into_iter()))
    }

    /// Replaces the default limits on depth and memory.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Its name on the wire.
    pub fn name(&self) -> &str {
        &self.definition().name
    }

    /// Whether a call gets no reply.
    pub fn is_oneway(&self) -> bool {
        self.definition().oneway
    }

    /// The method as the IDL defines it.
    pub fn definition(&self) -> &tideweir_idl::Method {
        &self.service().methods[self.index]
    }

    /// The service that defines it, which for an inherited method is the base.
    pub fn service(&self) -> &Service {
        &self.schema[self.service]
    }

    /// The codec for its arguments: a struct with a field for each parameter.
    pub fn arguments(&self) -> Codec<'_> {
        self.codec(&self.definition().params, false)
    }

    /// The codec for what it returns, unless that is `void`.
    pub fn returns(&self) -> Option<Codec<'_>> {
        self.definition().returns.as_ref().map(|ty| Codec::new(&self.schema, ty).limits(self.limits))
    }

    /// The schema that it is in.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Returns the body of a call, from a JSON object keyed by parameter name.
    pub fn encode_json(&self, protocol: Protocol, json: &[u8]) -> Result<Bytes, Error> {
        let arguments = self.arguments();
        arguments.encode(protocol, &arguments.parse_json(json)?)
    }

    /// Reads the body of a reply.
    pub fn decode_reply(&self, protocol: Protocol, body: &Bytes) -> Result<Outcome<'_>, Error> {
        let codec = self.codec(&self.results, true);
        let (result, stray) = decode::value_and_stray(codec, protocol, body)?;
        let field = if let Value::Struct(mut fields) = result { fields.pop() } else { None };
        let is_void = self.definition().returns.is_none();
        match (field, stray) {
            (Some((position, value)), _) => {
                let codec = codec.of(&self.results[position].ty);
                Ok(Outcome { value: Some((codec, value)), thrown: is_void || position > 0 })
            }
            (None, Some(stray)) if stray.id != 0 => Err(Error::new(format!(
                "the server threw an exception that this IDL does not declare (field {} of the reply)",
                stray.id
            ))),
            (None, _) if is_void => Ok(Outcome { value: None, thrown: false }),
            (None, Some(stray)) => Err(Error::new(format!(
                "the server returned a value of type {}, unlike the method in this IDL",
                stray.ty
            ))),
            (None, None) => Err(Error::new("the reply holds no result; the handler may have returned null")),
        }
    }

    /// Whether the body of a reply starts as that of a call that returned. It reads no more than a field's id, so it
    /// suits those who want no value. If not, [`decode_reply`](Self::decode_reply) tells what the body holds.
    #[inline]
    pub fn has_returned(&self, protocol: Protocol, body: &Bytes) -> bool {
        fn first_id(mut reader: impl Reader) -> Result<Option<i16>, DecodeError> {
            reader.begin_struct()?;
            Ok(reader.begin_field(0)?.map(|field| field.id))
        }
        let input = Input::new(body, self.limits);
        let found = match protocol {
            Protocol::Binary => first_id(BinaryReader::new(input)),
            Protocol::Compact => first_id(CompactReader::new(input)),
            Protocol::Json => first_id(JsonReader::new(input)),
        };
        found.is_ok_and(|id| id == self.definition().returns.as_ref().map(|_| 0))
    }

    fn codec<'a>(&'a self, fields: &'a [Field], is_union: bool) -> Codec<'a> {
        let shape = Shape::Struct(Record { name: self.name(), fields, is_union });
        Codec { schema: &self.schema, shape, limits: self.limits }
    }
}

/// What a reply holds: a return value, a declared exception, or nothing for a `void` method.
#[derive(Clone, Debug)]
pub struct Outcome<'a> {
    value: Option<(Codec<'a>, Value)>,
    thrown: bool,
}

impl Outcome<'_> {
    /// The name of the exception's type, if one was thrown.
    pub fn exception(&self) -> Option<&str> {
        match &self.value {
            Some((Codec { shape: Shape::Struct(record), .. }, _)) if self.thrown => Some(record.name),
            _ => None,
        }
    }

    /// The return value or the exception.
    pub fn value(&self) -> Option<&Value> {
        self.value.as_ref().map(|(_, value)| value)
    }

    /// The return value or the exception, as JSON.
    pub fn json(&self) -> Option<Json<'_>> {
        self.value.as_ref().map(|(codec, value)| codec.json(value))
    }
}
