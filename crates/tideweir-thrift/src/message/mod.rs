//! A message: a head that names the method, then one struct.

mod error;
mod head;
mod not_run;
mod scan;
pub(crate) mod varint;

use tideweir::buffer::WriteBuf;

pub use error::WireError;
pub(crate) use error::{Short, take};
pub(crate) use head::Head;
pub(crate) use not_run::NotRun;
pub(crate) use scan::Scanner;

use crate::Protocol;

/// The longest method name, with its service's label. It bounds what a reply to an unknown method holds.
pub(crate) const MAX_NAME: usize = 1024;

/// What a message is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Call = 1,
    Reply = 2,
    Exception = 3,
    Oneway = 4,
}

/// A message to send.
pub(crate) struct Outgoing<'a> {
    pub(crate) protocol: Protocol,
    pub(crate) kind: Kind,
    pub(crate) name: &'a str,
    pub(crate) id: i32,
    pub(crate) body: &'a WriteBuf,
}

impl Outgoing<'_> {
    /// How many bytes `write` writes.
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        let name = self.name.len();
        let around = match self.protocol {
            Protocol::Binary => 12 + name,
            Protocol::Compact => 2 + varint::len(self.id as u32) + varint::len(name as u32) + name,
            Protocol::Json => json_head(self.name, self.kind, self.id).len() + 1,
        };
        around + self.body.len()
    }

    #[inline(always)]
    pub(crate) fn write(&self, out: &mut WriteBuf) {
        match self.protocol {
            Protocol::Binary => {
                out.put(&(0x8001 << 48 | (self.kind as u64) << 32 | self.name.len() as u64).to_be_bytes());
                out.put(self.name.as_bytes());
                out.put(&self.id.to_be_bytes());
            }
            Protocol::Compact => {
                out.put(&[0x82, (self.kind as u8) << 5 | 1]);
                varint::write(self.id as u32, |byte| out.put(&[byte]));
                varint::write(self.name.len() as u32, |byte| out.put(&[byte]));
                out.put(self.name.as_bytes());
            }
            Protocol::Json => out.put(json_head(self.name, self.kind, self.id).as_bytes()),
        }
        out.put_all(self.body);
        if self.protocol == Protocol::Json {
            out.put(b"]");
        }
    }
}

/// The name is not escaped: a server echoes it as it was written, and a client refuses one that would need it.
#[inline(never)]
fn json_head(name: &str, kind: Kind, id: i32) -> String {
    format!("[1,\"{name}\",{},{id},", kind as u8)
}
