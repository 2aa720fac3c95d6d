//! The two halves of a result struct: field 0 for what a method returns, and the others for what it throws.

use std::error::Error as StdError;

use super::BoxError;
use crate::NoException;
use crate::protocol::{Decode, DecodeError, Field, Reader, StructWriter, Writer};

/// What a method returns: any value, or `()` for `void`.
pub trait Returned: Sized + Send + 'static {
    /// What a result with no field means.
    fn absent() -> Option<Self>;
    /// Writes field 0.
    fn write<W: Writer>(&self, fields: &mut StructWriter<'_, W>);
    /// Reads field 0.
    fn read<R: Reader>(reader: &mut R, field: Field, slot: &mut Option<Self>) -> Result<(), DecodeError>;
}

impl Returned for () {
    #[inline]
    fn absent() -> Option<Self> {
        Some(())
    }

    #[inline]
    fn write<W: Writer>(&self, _: &mut StructWriter<'_, W>) {}

    #[inline]
    fn read<R: Reader>(reader: &mut R, field: Field, _: &mut Option<Self>) -> Result<(), DecodeError> {
        reader.skip(field.ty)
    }
}

impl<T: Decode + Send + 'static> Returned for T {
    #[inline]
    fn absent() -> Option<Self> {
        None
    }

    #[inline(always)]
    fn write<W: Writer>(&self, fields: &mut StructWriter<'_, W>) {
        fields.field(0, self);
    }

    #[inline]
    fn read<R: Reader>(reader: &mut R, field: Field, slot: &mut Option<Self>) -> Result<(), DecodeError> {
        reader.read_field(field, slot)
    }
}

/// What a method declares that it throws: [`NoException`], one exception, or an enum of several.
pub trait Throws: Sized + Send + 'static {
    /// Returns `error` as a declared exception, if it is one.
    fn catch(error: BoxError) -> Result<Self, BoxError>;
    /// Writes the exception. `ids` are the field ids of the method's `throws` list.
    fn write<W: Writer>(&self, ids: &[i16], fields: &mut StructWriter<'_, W>);
    /// Reads the struct that is the exception at `position` in that list.
    fn read<R: Reader>(position: usize, reader: &mut R) -> Result<Self, DecodeError>;
}

impl Throws for NoException {
    #[inline]
    fn catch(error: BoxError) -> Result<Self, BoxError> {
        Err(error)
    }

    #[inline]
    fn write<W: Writer>(&self, _: &[i16], _: &mut StructWriter<'_, W>) {
        match *self {}
    }

    fn read<R: Reader>(_: usize, _: &mut R) -> Result<Self, DecodeError> {
        unreachable!("an empty list has no positions")
    }
}

impl<E: Decode + StdError + Send + Sync + 'static> Throws for E {
    fn catch(error: BoxError) -> Result<Self, BoxError> {
        Catch::new(error).0
    }

    fn write<W: Writer>(&self, ids: &[i16], fields: &mut StructWriter<'_, W>) {
        fields.field(ids[0], self);
    }

    fn read<R: Reader>(_: usize, reader: &mut R) -> Result<Self, DecodeError> {
        E::decode(reader)
    }
}

/// Tries an error against the type of each variant of `E` in turn.
#[derive(Debug)]
pub struct Catch<E>(pub Result<E, BoxError>);

impl<E: StdError + 'static> Catch<E> {
    /// Starts with `E` itself.
    pub fn new(error: BoxError) -> Self {
        Self(error.downcast().map(|exception| *exception))
    }

    /// Tries one variant.
    pub fn or<T: StdError + 'static>(self, variant: fn(T) -> E) -> Self {
        Self(self.0.or_else(|error| Catch::new(error).0.map(variant)))
    }
}
