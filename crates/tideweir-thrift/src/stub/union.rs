use crate::UnknownFields;
use crate::protocol::{Decode, DecodeError, DecodeErrorKind, Field, Reader};

/// Gathers the one member of the union `U` as its fields are read.
#[derive(Debug)]
pub struct UnionMember<U> {
    name: &'static str,
    known: Option<(i16, U)>,
    unknown: UnknownFields,
}

impl<U> UnionMember<U> {
    /// For the union that the IDL calls `name`.
    #[inline]
    pub fn new(name: &'static str) -> Self {
        Self { name, known: None, unknown: UnknownFields::new() }
    }

    /// Reads `field` as the given variant. A second, different member is an error: choosing one would lose the other.
    #[inline]
    pub fn read<R: Reader, T: Decode>(
        &mut self,
        reader: &mut R,
        field: Field,
        variant: fn(T) -> U,
    ) -> Result<(), DecodeError> {
        if field.ty != T::TYPE {
            return self.read_unknown(reader, field);
        }
        if self.known.as_ref().is_some_and(|(id, _)| *id != field.id) {
            return Err(DecodeErrorKind::SeveralMembers(self.name.into()).into());
        }
        self.known = Some((field.id, variant(T::decode(reader)?)));
        Ok(())
    }

    /// Keeps a member that the IDL does not know.
    #[inline]
    pub fn read_unknown<R: Reader>(&mut self, reader: &mut R, field: Field) -> Result<(), DecodeError> {
        self.unknown.read(reader, field)
    }

    /// The known member, or else whatever there was as the `unknown` variant.
    #[inline]
    pub fn finish(self, unknown: fn(UnknownFields) -> U) -> U {
        match self.known {
            Some((_, member)) => member,
            None => unknown(self.unknown),
        }
    }
}
