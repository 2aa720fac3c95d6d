//! Values on the wire: the binary, compact and JSON protocols.
//!
//! A type says once how it is written ([`Encode`]) and read ([`Decode`]), for any [`Writer`] and [`Reader`].
//! [`Protocol`] picks a pair at run time.

mod binary;
mod compact;
mod effort;
mod error;
mod impls;
mod input;
mod json;
mod output;
mod reader;
mod varint;
mod writer;

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use bytes::Bytes;
use tideweir::buffer::WriteBuf;

pub use binary::{BinaryReader, BinaryWriter};
pub use compact::{CompactReader, CompactWriter};
pub(crate) use effort::{INLINE_EFFORT, INLINE_MEMORY, is_quick};
pub use error::{DecodeError, DecodeErrorKind};
pub(crate) use input::Cost;
pub use input::{Input, Limits};
#[cfg(feature = "dynamic")]
pub(crate) use json::BASE64;
pub use json::{JsonReader, JsonWriter};
pub use output::Output;
pub use reader::{Field, Reader, required};
pub use writer::{StructWriter, Writer};

/// How values become bytes.
///
/// It also serialises any generated type with no RPC at all:
///
/// ```
/// use tideweir_thrift::Protocol;
///
/// let bytes = Protocol::Compact.serialize(&vec![1_i32, 2, 3]);
/// assert_eq!(Protocol::Compact.deserialize::<Vec<i32>>(&bytes)?, [1, 2, 3]);
/// # Ok::<(), tideweir_thrift::DecodeError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Protocol {
    /// `TBinaryProtocol`: fixed-width integers.
    #[default]
    Binary,
    /// `TCompactProtocol`: variable-width integers.
    Compact,
    /// `TJSONProtocol`.
    Json,
}

impl Protocol {
    /// Returns the bytes of `value`.
    ///
    /// # Panics
    /// If a string or container is longer than `i32::MAX`, which Thrift cannot express.
    pub fn serialize<T: Encode + ?Sized>(self, value: &T) -> Bytes {
        let mut out = WriteBuf::new();
        self.encode(value, &mut out);
        out.into_bytes()
    }

    /// Reads the one value that `bytes` hold, under the default [`Limits`].
    #[inline]
    pub fn deserialize<T: Decode>(self, bytes: &Bytes) -> Result<T, DecodeError> {
        let mut cost = Cost::default();
        let value = self.read(&Whole::<T>::NEW, || Input::new(bytes, Limits::default()), &mut cost);
        let rest = &bytes[bytes.len() - cost.unread..];
        match if self == Self::Json { rest.trim_ascii() } else { rest } {
            [_, ..] if value.is_ok() => Err(DecodeErrorKind::TrailingBytes(rest.len()).into()),
            _ => value,
        }
    }

    /// Appends `value` to `out`.
    ///
    /// # Panics
    /// If a string or container is longer than `i32::MAX`, which Thrift cannot express.
    #[inline]
    pub fn encode<T: Encode + ?Sized>(self, value: &T, out: &mut WriteBuf) {
        self.encode_within(value, out, usize::MAX);
    }

    /// Like [`encode`](Self::encode), but gives up after copying about `effort` bytes. It then returns `false`, and
    /// `out` holds nothing of use.
    #[inline(always)]
    pub fn encode_within<T: Encode + ?Sized>(self, value: &T, out: &mut WriteBuf, effort: usize) -> bool {
        #[inline(always)]
        fn run<T: Encode + ?Sized>(value: &T, mut writer: impl Writer) -> bool {
            value.encode(&mut writer);
            writer.is_complete()
        }
        match self {
            Self::Binary => run(value, BinaryWriter::new(Output::within(out, effort))),
            Self::Compact => run(value, CompactWriter::new(Output::within(out, effort))),
            Self::Json => out_of_line(|| run(value, JsonWriter::new(Output::within(out, effort)))),
        }
    }

    /// Reads a value from the front of `input`, which then tells what is left and how much memory the value took.
    #[inline(always)]
    pub fn decode<T: Decode>(self, input: &mut Input<'_>) -> Result<T, DecodeError> {
        let mut cost = Cost::default();
        let value = self.read(&Whole::<T>::NEW, || input.clone(), &mut cost);
        input.catch_up(cost);
        value
    }

    /// Each reader makes its `input` in place: a copy of one just made would stall the processor for longer than a
    /// small struct takes to read.
    #[inline(always)]
    pub(crate) fn read<'a, P: Parse>(
        self,
        parse: &P,
        input: impl FnOnce() -> Input<'a>,
        cost: &mut Cost,
    ) -> Result<P::Value, DecodeError> {
        #[inline(always)]
        fn run<P: Parse>(parse: &P, reader: &mut impl Reader, cost: &mut Cost) -> Result<P::Value, DecodeError> {
            let value = parse.parse(reader);
            *cost = reader.with_input(|input| Cost { unread: input.rest().len(), memory: input.memory() });
            value
        }
        match self {
            Self::Binary => run(parse, &mut BinaryReader::new(input()), cost),
            Self::Compact => run(parse, &mut CompactReader::new(input()), cost),
            Self::Json => out_of_line(|| run(parse, &mut JsonReader::new(input()), cost)),
        }
    }
}

/// A way to read a value with any reader, which a closure cannot be.
pub(crate) trait Parse {
    type Value;

    fn parse<R: Reader>(&self, reader: &mut R) -> Result<Self::Value, DecodeError>;
}

/// Reads a `T` as its [`Decode`] says.
pub(crate) struct Whole<T>(PhantomData<fn() -> T>);

impl<T> Whole<T> {
    pub const NEW: Self = Self(PhantomData);
}

impl<T: Decode> Parse for Whole<T> {
    type Value = T;

    #[inline(always)]
    fn parse<R: Reader>(&self, reader: &mut R) -> Result<T, DecodeError> {
        T::decode(reader)
    }
}

/// Keeps JSON's code, which is long and seldom used, from crowding that of the other protocols.
#[inline(never)]
fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
    work()
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Binary => "binary",
            Self::Compact => "compact",
            Self::Json => "json",
        })
    }
}

impl FromStr for Protocol {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "binary" => Ok(Self::Binary),
            "compact" => Ok(Self::Compact),
            "json" => Ok(Self::Json),
            _ => Err(format!("unknown protocol {name:?}: use binary, compact or json")),
        }
    }
}

/// A value that can be written in any protocol.
pub trait Encode {
    /// Its type on the wire.
    const TYPE: Type;

    /// Writes the value.
    fn encode<W: Writer>(&self, writer: &mut W);

    /// Writes the elements of a list. Numbers do it in bulk.
    #[doc(hidden)]
    #[inline]
    fn encode_all<W: Writer>(items: &[Self], writer: &mut W)
    where
        Self: Sized,
    {
        writer.write_each(items);
    }
}

/// A value that can be read from any protocol.
///
/// Generated types have it. By hand, a struct looks like this:
///
/// ```
/// use tideweir_thrift::protocol::{Reader, Type, Writer, required};
/// use tideweir_thrift::{Decode, DecodeError, Encode, Protocol};
///
/// #[derive(Debug, PartialEq)]
/// struct Tide {
///     height: f64,
/// }
///
/// impl Encode for Tide {
///     const TYPE: Type = Type::Struct;
///
///     fn encode<W: Writer>(&self, writer: &mut W) {
///         writer.write_struct().field(1, &self.height).finish();
///     }
/// }
///
/// impl Decode for Tide {
///     fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError> {
///         let mut height = None;
///         reader.read_struct("Tide", |reader, field| match field.id {
///             1 => reader.read_field(field, &mut height),
///             _ => reader.skip(field.ty),
///         })?;
///         Ok(Self { height: required(height, "Tide.height")? })
///     }
/// }
///
/// let bytes = Protocol::Json.serialize(&Tide { height: 2.5 });
/// assert_eq!(bytes, r#"{"1":{"dbl":2.5}}"#);
/// assert_eq!(Protocol::Json.deserialize(&bytes), Ok(Tide { height: 2.5 }));
/// ```
pub trait Decode: Encode + Sized {
    /// Reads a value.
    fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError>;

    /// Reads the elements of a list. Numbers do it in bulk.
    #[doc(hidden)]
    #[inline]
    fn decode_all<R: Reader>(reader: &mut R, count: usize) -> Result<Vec<Self>, DecodeError> {
        reader.read_each(count)
    }
}

/// The type of a value on the wire. The discriminants are the binary protocol's ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Type {
    /// `bool`.
    Bool = 2,
    /// `i8`, also called `byte`.
    I8 = 3,
    /// `double`.
    Double = 4,
    /// `i16`.
    I16 = 6,
    /// `i32`, and any enum.
    I32 = 8,
    /// `i64`.
    I64 = 10,
    /// `string` and `binary`.
    String = 11,
    /// A struct, union or exception.
    Struct = 12,
    /// `map`.
    Map = 13,
    /// `set`.
    Set = 14,
    /// `list`.
    List = 15,
    /// `uuid`.
    Uuid = 16,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
