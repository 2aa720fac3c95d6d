//! The bytes on the wire. A frame names its call in the ledger, and its body is a pattern that depends on that call.

use std::sync::LazyLock;

use bytes::{Buf, Bytes};
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::ProtocolError;

use crate::world::HUGE;

pub const HEADER: usize = 16;

/// What a frame from a server means. Values from `PART` up are the parts of a streamed reply, counted from there.
pub mod status {
    pub const DONE: u32 = 0;
    pub const PANICKED: u32 = 1;
    pub const REFUSED: u32 = 2;
    /// The forwarder's own call failed.
    pub const FAILED: u32 = 3;
    pub const NO_ROOM: u32 = 4;
    pub const PART: u32 = 5;
}

#[derive(Debug, Clone, Copy)]
pub struct Frame {
    pub id: u32,
    pub key: u32,
    /// In a request, the timeout in milliseconds, or 0. In a reply, the [`status`].
    pub word: u32,
    pub size: usize,
}

impl Frame {
    /// Returns how many bytes it wrote.
    pub fn write(self, out: &mut WriteBuf) -> usize {
        for field in [self.size as u32, self.id, self.key, self.word] {
            out.put(&field.to_be_bytes());
        }
        out.put_shared(&self.body());
        HEADER + self.size
    }

    /// The frame at the front of `input`, if all of it has arrived.
    pub fn peek(input: &mut ReadBuf) -> Option<Self> {
        let mut header = input.get(..HEADER)?;
        let [size, id, key, word] = [(); 4].map(|()| header.get_u32());
        let frame = Self { id, key, word, size: size as usize };
        if input.len() < HEADER + frame.size {
            input.expect(HEADER + frame.size);
            return None;
        }
        Some(frame)
    }

    /// Takes this frame off the front of `input`.
    pub fn take(self, input: &mut ReadBuf) -> Result<(), ProtocolError> {
        let is_intact = input.take(HEADER + self.size)[HEADER..] == self.body();
        if is_intact { Ok(()) } else { Err(format!("the body of {self:?} is corrupt").into()) }
    }

    fn body(self) -> Bytes {
        static PATTERN: LazyLock<Bytes> = LazyLock::new(|| (0..HUGE + 251).map(|at| (at % 251) as u8).collect());
        PATTERN.slice(self.key as usize % 251..).slice(..self.size)
    }
}
