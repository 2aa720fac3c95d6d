use bytes::Bytes;
use tideweir::buffer::WriteBuf;

use crate::protocol::{
    BinaryReader, BinaryWriter, DecodeError, Field, Input, Limits, Output, Reader, StructWriter, Type, Writer,
};

/// Fields, or a union's member, that the IDL does not know. They are written out again, in any protocol.
///
/// Only the IDL tells `binary` from `string`, so between JSON and the other protocols, text is taken for a `string`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct UnknownFields(Vec<UnknownField>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct UnknownField {
    id: i16,
    ty: Type,
    /// In the binary protocol.
    value: Bytes,
}

impl UnknownFields {
    /// No fields.
    #[inline]
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The id and type of each field, with its value in the binary protocol.
    pub fn iter(&self) -> impl Iterator<Item = (Field, &Bytes)> {
        self.0.iter().map(|field| (Field { id: field.id, ty: field.ty }, &field.value))
    }

    /// Reads the value of `field`, and keeps it.
    #[inline(never)]
    pub fn read<R: Reader>(&mut self, reader: &mut R, field: Field) -> Result<(), DecodeError> {
        reader.charge(2 * size_of::<UnknownField>())?;
        let mut value = WriteBuf::new();
        reader.copy(field.ty, &mut BinaryWriter::new(Output::new(&mut value)))?;
        let value = value.chunks().collect::<Vec<_>>().concat().into();
        self.0.push(UnknownField { id: field.id, ty: field.ty, value });
        Ok(())
    }

    #[inline(never)]
    pub(crate) fn write<W: Writer>(&self, fields: &mut StructWriter<'_, W>) {
        for field in &self.0 {
            let mut reader =
                BinaryReader::new(Input::new(&field.value, Limits { depth: usize::MAX, memory: usize::MAX }));
            fields.field_with(field.id, field.ty, |writer| {
                if writer.affords(field.value.len()) {
                    reader.copy(field.ty, writer).expect("the value was checked when it was kept");
                }
            });
        }
    }
}
