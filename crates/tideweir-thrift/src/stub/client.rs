//! One call from a client: encode, send, decode.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use tideweir::buffer::WriteBuf;
use tideweir::client::{CallOptions, Error, offload};
use tideweir::codec::Headers;

use super::decode;
use super::{Returned, Throws};
use crate::protocol::{Cost, DecodeError, Encode, Limits, Parse, Reader, StructWriter, Type, Writer};
use crate::{ApplicationException, CallError, Client, ExceptionKind, Str};

type HeaderHook = Arc<dyn Fn(&Headers) + Send + Sync>;

/// What a generated client holds: a raw client, and the settings of its calls.
#[derive(Clone)]
pub struct Stub {
    /// The raw client.
    pub raw: Client,
    /// The options of each call.
    pub options: CallOptions,
    /// What decoding a reply may cost.
    pub limits: Limits,
    /// Is shown the headers of each reply.
    pub on_reply_headers: Option<HeaderHook>,
}

impl Stub {
    /// The default settings.
    pub fn new(raw: Client) -> Self {
        Self { raw, options: CallOptions::new(), limits: Limits::default(), on_reply_headers: None }
    }

    /// A copy with changed options.
    pub fn with(&self, change: impl FnOnce(CallOptions) -> CallOptions) -> Self {
        let stub = self.clone();
        Self { options: change(stub.options), ..stub }
    }

    /// A copy that keeps to one connection.
    pub async fn session(&self) -> Result<Self, Error> {
        Ok(Self { raw: self.raw.session().await?, ..self.clone() })
    }

    /// A copy for each backend.
    pub async fn each_backend(&self) -> Result<Vec<Self>, Error> {
        Ok(self.raw.each_backend().await?.into_iter().map(|raw| Self { raw, ..self.clone() }).collect())
    }

    /// Makes a call. The arguments are encoded at once, so that the future does not depend on their types.
    #[inline]
    pub fn call<T: Returned, E: Throws, F: Fields>(
        &self,
        signature: Signature,
        arguments: Arguments<F>,
    ) -> impl Future<Output = Result<T, CallError<E>>> + Send + use<'_, T, E, F> {
        self.call_encoded(signature, self.encode(&arguments))
    }

    /// Sends a `oneway` call.
    #[inline]
    pub fn oneway<F: Fields>(
        &self,
        signature: Signature,
        arguments: Arguments<F>,
    ) -> impl Future<Output = Result<(), CallError>> + Send + use<'_, F> {
        let arguments = self.encode(&arguments);
        async move { Ok(self.raw.oneway_with(Str::const_new(signature.name), arguments, &self.options).await?) }
    }

    #[inline]
    fn encode(&self, arguments: &impl Encode) -> WriteBuf {
        let mut out = WriteBuf::new();
        self.raw.protocol().encode(arguments, &mut out);
        out
    }

    async fn call_encoded<T: Returned, E: Throws>(
        &self,
        signature: Signature,
        arguments: WriteBuf,
    ) -> Result<T, CallError<E>> {
        let Signature { name, idempotent, .. } = signature;
        let marked = idempotent.then(|| Box::new(self.options.clone().idempotent(true)));
        let reply =
            self.raw.call_with(Str::const_new(name), arguments, marked.as_deref().unwrap_or(&self.options)).await?;
        if let Some(hook) = &self.on_reply_headers {
            hook(&reply.headers);
        }

        let parse = ResultOf::<T, E> { signature, types: PhantomData };
        let error = match decode::attempt(&reply.body, reply.protocol, self.limits, &parse, &mut Cost::default()) {
            Ok(result) => return result,
            Err(error) => error,
        };
        let job = decode::job(error, &reply.body, reply.protocol, self.limits, parse).map_err(CallError::Decode)?;
        decode::unbox(Box::pin(offload(job)).await.map_err(CallError::Decode)?.0)
    }
}

impl fmt::Debug for Stub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}

/// Reads a method's result struct.
struct ResultOf<T, E> {
    signature: Signature,
    types: PhantomData<fn() -> (T, E)>,
}

impl<T: Returned, E: Throws> Parse for ResultOf<T, E> {
    type Value = Result<T, CallError<E>>;

    #[inline]
    fn parse<R: Reader>(&self, reader: &mut R) -> Result<Self::Value, DecodeError> {
        let Signature { name: method, throws, .. } = self.signature;
        let (mut value, mut thrown, mut stranger) = (None, None, None);
        reader.read_struct("the result", |reader, field| match throws.iter().position(|&id| id == field.id) {
            Some(position) if field.ty == Type::Struct => {
                E::read(position, reader).map(|exception| thrown = Some(exception))
            }
            None if field.id == 0 => T::read(reader, field, &mut value),
            _ => {
                stranger = Some(field.id);
                reader.skip(field.ty)
            }
        })?;
        // Apache's clients take an exception that they do not know, from a `void` method, for success.
        Ok(match (value, thrown, stranger) {
            (Some(value), ..) => Ok(value),
            (None, Some(exception), _) => Err(CallError::Declared(exception)),
            (None, None, None) => T::absent().ok_or_else(|| CallError::Application(missing_result(method, None))),
            (None, None, stranger) => Err(CallError::Application(missing_result(method, stranger))),
        })
    }
}

#[cold]
fn missing_result(method: &str, stranger: Option<i16>) -> ApplicationException {
    let message = match stranger {
        Some(id) => format!("{method} threw an exception that this IDL does not declare (field {id})"),
        None => format!("{method} returned no value of the type that this IDL declares"),
    };
    ApplicationException::new(ExceptionKind::MISSING_RESULT, message)
}

/// What a client must know of a method.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    name: &'static str,
    throws: &'static [i16],
    idempotent: bool,
}

impl Signature {
    /// A method that throws nothing and may not run twice.
    #[inline]
    pub const fn new(name: &'static str) -> Self {
        Self { name, throws: &[], idempotent: false }
    }

    /// Sets the field ids of its exceptions.
    #[inline]
    pub const fn throws(self, throws: &'static [i16]) -> Self {
        Self { throws, ..self }
    }

    /// Says that it may run twice.
    #[inline]
    pub const fn idempotent(self) -> Self {
        Self { idempotent: true, ..self }
    }
}

/// The struct of a call's arguments, which may be borrowed.
#[derive(Debug, Default)]
pub struct Arguments<F = ()>(F);

impl Arguments {
    /// No arguments.
    #[inline]
    pub fn new() -> Self {
        Self(())
    }
}

impl<F> Arguments<F> {
    /// Adds an argument.
    #[inline]
    pub fn field<T: Encode>(self, id: i16, value: T) -> Arguments<(F, i16, T)> {
        Arguments((self.0, id, value))
    }
}

impl<F: Fields> Encode for Arguments<F> {
    const TYPE: Type = Type::Struct;

    #[inline]
    fn encode<W: Writer>(&self, writer: &mut W) {
        let mut fields = writer.write_struct();
        self.0.write(&mut fields);
        fields.finish();
    }
}

/// No fields, or some fields and then one more.
pub trait Fields {
    fn write<W: Writer>(&self, fields: &mut StructWriter<'_, W>);
}

impl Fields for () {
    #[inline]
    fn write<W: Writer>(&self, _: &mut StructWriter<'_, W>) {}
}

impl<F: Fields, T: Encode> Fields for (F, i16, T) {
    #[inline]
    fn write<W: Writer>(&self, fields: &mut StructWriter<'_, W>) {
        self.0.write(fields);
        fields.field(self.1, &self.2);
    }
}
