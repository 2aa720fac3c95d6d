//! Finds the end of an unframed message, which only parsing can do.
//!
//! The walk is recursive, so a message that is all there costs no bookkeeping. When the bytes run out, each level
//! notes what it has left as the recursion unwinds, and the next scan starts from those notes. No byte is read twice,
//! and the contents of strings and of lists of fixed-size values are not read at all.

use std::marker::PhantomData;

use super::{Short, take, varint};
use crate::Protocol;

/// Well above the readers' limit, so that a value nested too deeply for them fails its call and not its connection.
const MAX_DEPTH: u16 = 512;
const UNKNOWN_TYPE: Short = Short::Malformed("a value has an unknown type");

/// The progress made through one message's struct.
#[derive(Default)]
pub(crate) struct Scanner {
    /// Where to go on. It lies beyond the bytes while a string is arriving.
    at: u64,
    /// What is left to do, innermost last.
    pending: Vec<Task>,
}

#[derive(Clone, Copy)]
enum Task {
    /// The rest of a struct.
    Fields { depth: u16 },
    /// So many more values. One is of `shapes[1]` if an odd number is left, as the values of a map are.
    Values { shapes: [Shape; 2], left: u32, depth: u16 },
    /// The rest of a JSON message.
    Json { depth: u16, quoted: bool },
}

impl Scanner {
    /// Returns the length of the rest of the message, given all of it that has arrived after its head.
    #[inline]
    pub(crate) fn scan(&mut self, protocol: Protocol, bytes: &[u8]) -> Result<usize, Short> {
        match protocol {
            Protocol::Binary => self.walk::<Binary>(bytes),
            Protocol::Compact => self.walk::<Compact>(bytes),
            Protocol::Json => self.json(bytes),
        }?;
        Ok(std::mem::take(self).at as usize)
    }

    /// How long the unfinished rest is known to be, at the least.
    pub(crate) fn at_least(&self) -> u64 {
        let left = |task: &Task| if let Task::Values { left, .. } = task { u64::from(*left) } else { 1 };
        self.at + self.pending.iter().map(left).sum::<u64>()
    }

    #[inline]
    fn walk<E: Encoding>(&mut self, bytes: &[u8]) -> Result<(), Short> {
        let mut task = self.pending.pop().unwrap_or(Task::Fields { depth: 1 });
        let mut walk = Walk::<E> { bytes, at: self.at, unwound: &mut self.pending, encoding: PhantomData };
        loop {
            let outer = walk.unwound.len();
            let result = match task {
                Task::Values { shapes, left, depth } => walk.values(shapes, left, depth),
                Task::Fields { depth } | Task::Json { depth, .. } => walk.fields(depth),
            };
            self.at = walk.at;
            result.inspect_err(|_| walk.unwound[outer..].reverse())?;
            let Some(next) = walk.unwound.pop() else { return Ok(()) };
            task = next;
        }
    }

    fn json(&mut self, bytes: &[u8]) -> Result<(), Short> {
        let (mut depth, mut quoted) = match self.pending.pop() {
            Some(Task::Json { depth, quoted }) => (depth, quoted),
            _ => (1, false),
        };
        while let Some(byte) = bytes.get(self.at as usize) {
            self.at += 1;
            match byte {
                b'"' => quoted = !quoted,
                b'\\' if quoted => self.at += 1,
                _ if quoted => {}
                b'[' | b'{' => depth = deeper(depth)?,
                b']' | b'}' if depth == 1 => return Ok(()),
                b']' | b'}' => depth -= 1,
                _ => {}
            }
        }
        self.pending.push(Task::Json { depth, quoted });
        Err(Short::Incomplete)
    }
}

struct Walk<'a, E> {
    bytes: &'a [u8],
    at: u64,
    unwound: &'a mut Vec<Task>,
    encoding: PhantomData<E>,
}

impl<E: Encoding> Walk<'_, E> {
    fn fields(&mut self, depth: u16) -> Result<(), Short> {
        loop {
            let result = match self.read(E::field) {
                Ok(None) => return Ok(()),
                Ok(Some(shape)) => self.value(shape, depth),
                Err(short) => Err(short),
            };
            result.inspect_err(|_| self.unwound.push(Task::Fields { depth }))?;
        }
    }

    fn values(&mut self, shapes: [Shape; 2], mut left: u32, depth: u16) -> Result<(), Short> {
        if let [Shape::Fixed(even), Shape::Fixed(odd)] = shapes {
            self.at += u64::from(left / 2) * u64::from(even) + u64::from(left.div_ceil(2)) * u64::from(odd);
            return Ok(());
        }
        while left > 0 {
            let shape = shapes[left as usize % 2];
            left -= 1;
            self.value(shape, depth).inspect_err(|_| self.unwound.push(Task::Values { shapes, left, depth }))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn value(&mut self, shape: Shape, depth: u16) -> Result<(), Short> {
        let begun = match shape {
            Shape::Fixed(len) => Ok(u32::from(len)),
            Shape::Varint => self.read(varint::read).map(|_| 0),
            Shape::String => self.read(E::count),
            Shape::Struct => return self.fields(deeper(depth)?),
            Shape::List | Shape::Map => match self.read(if let Shape::List = shape { E::list } else { E::map }) {
                Ok((shapes, count)) => return self.values(shapes, count, deeper(depth)?),
                Err(short) => Err(short),
            },
            Shape::Unknown => Err(UNKNOWN_TYPE),
        };
        let len = begun.inspect_err(|_| self.unwound.push(Task::Values { shapes: [shape; 2], left: 1, depth }))?;
        self.at += u64::from(len);
        Ok(())
    }

    /// Moves on only if all that `parse` needs is there.
    #[inline(always)]
    fn read<T>(&mut self, parse: impl FnOnce(&mut &[u8]) -> Result<T, Short>) -> Result<T, Short> {
        let mut rest = usize::try_from(self.at).ok().and_then(|at| self.bytes.get(at..)).ok_or(Short::Incomplete)?;
        let parsed = parse(&mut rest)?;
        self.at = (self.bytes.len() - rest.len()) as u64;
        Ok(parsed)
    }
}

#[inline(always)]
fn deeper(depth: u16) -> Result<u16, Short> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(Short::Malformed("values are nested more than 512 deep")) }
}

/// All that skipping a value needs to know of its type.
#[derive(Clone, Copy)]
enum Shape {
    Fixed(u8),
    Varint,
    String,
    Struct,
    List,
    Map,
    Unknown,
}

trait Encoding {
    /// The shape of the field's value, or `None` at the end of the struct.
    fn field(bytes: &mut &[u8]) -> Result<Option<Shape>, Short>;
    /// A length or a count, which is below 2³¹.
    fn count(bytes: &mut &[u8]) -> Result<u32, Short>;
    fn list(bytes: &mut &[u8]) -> Result<([Shape; 2], u32), Short>;
    /// The count is that of the keys and the values together.
    fn map(bytes: &mut &[u8]) -> Result<([Shape; 2], u32), Short>;
}

#[inline(always)]
fn non_negative(count: u32) -> Result<u32, Short> {
    if count >> 31 == 0 { Ok(count) } else { Err(Short::Malformed("a length is negative")) }
}

struct Binary;

impl Binary {
    #[inline(always)]
    fn shape(id: u8) -> Shape {
        match id {
            2 | 3 => Shape::Fixed(1),
            6 => Shape::Fixed(2),
            8 => Shape::Fixed(4),
            4 | 10 => Shape::Fixed(8),
            16 => Shape::Fixed(16),
            11 => Shape::String,
            12 => Shape::Struct,
            13 => Shape::Map,
            14 | 15 => Shape::List,
            _ => Shape::Unknown,
        }
    }
}

impl Encoding for Binary {
    #[inline(always)]
    fn field(bytes: &mut &[u8]) -> Result<Option<Shape>, Short> {
        match take(bytes)? {
            [0] => Ok(None),
            [id] => take::<2>(bytes).map(|_| Some(Self::shape(id))),
        }
    }

    #[inline(always)]
    fn count(bytes: &mut &[u8]) -> Result<u32, Short> {
        non_negative(u32::from_be_bytes(take(bytes)?))
    }

    #[inline(always)]
    fn list(bytes: &mut &[u8]) -> Result<([Shape; 2], u32), Short> {
        let [id] = take(bytes)?;
        Ok(([Self::shape(id); 2], Self::count(bytes)?))
    }

    #[inline(always)]
    fn map(bytes: &mut &[u8]) -> Result<([Shape; 2], u32), Short> {
        Ok((take(bytes)?.map(Self::shape), Self::count(bytes)? * 2))
    }
}

struct Compact;

impl Compact {
    #[inline(always)]
    fn shape(id: u8) -> Shape {
        match id {
            1..=3 => Shape::Fixed(1),
            4..=6 => Shape::Varint,
            7 => Shape::Fixed(8),
            13 => Shape::Fixed(16),
            8 => Shape::String,
            9 | 10 => Shape::List,
            11 => Shape::Map,
            12 => Shape::Struct,
            _ => Shape::Unknown,
        }
    }
}

impl Encoding for Compact {
    #[inline(always)]
    fn field(bytes: &mut &[u8]) -> Result<Option<Shape>, Short> {
        let [byte] = take(bytes)?;
        if byte & 0xf == 0 {
            return Ok(None);
        }
        if byte >> 4 == 0 {
            varint::read(bytes)?;
        }
        // A bool field's value is its type.
        Ok(Some(if byte & 0xf <= 2 { Shape::Fixed(0) } else { Self::shape(byte & 0xf) }))
    }

    #[inline(always)]
    fn count(bytes: &mut &[u8]) -> Result<u32, Short> {
        non_negative(varint::read(bytes)?)
    }

    #[inline(always)]
    fn list(bytes: &mut &[u8]) -> Result<([Shape; 2], u32), Short> {
        let [byte] = take(bytes)?;
        let count = if byte >> 4 == 0xf { Self::count(bytes)? } else { u32::from(byte >> 4) };
        Ok(([Self::shape(byte & 0xf); 2], count))
    }

    #[inline(always)]
    fn map(bytes: &mut &[u8]) -> Result<([Shape; 2], u32), Short> {
        let count = Self::count(bytes)?;
        let [types] = if count == 0 { [0] } else { take(bytes)? };
        Ok(([Self::shape(types >> 4), Self::shape(types & 0xf)], count * 2))
    }
}
