use super::{Kind, MAX_NAME, Short, take, varint};
use crate::Protocol;

const LONG_NAME: Short = Short::Malformed("the method's name is longer than 1,024 bytes");
const BAD_JSON: Short = Short::Malformed("a JSON message must begin [1,\"name\",type,id,");

/// What comes before a message's struct.
#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub(crate) protocol: Protocol,
    pub(crate) kind: Kind,
    pub(crate) name: &'a [u8],
    pub(crate) id: i32,
}

impl<'a> Head<'a> {
    /// Takes a head off the front of `bytes`. Its first byte tells the protocol.
    #[inline(always)]
    pub(crate) fn read(bytes: &mut &'a [u8]) -> Result<Self, Short> {
        match bytes.first() {
            Some(0x80) => Self::strict(bytes),
            Some(0x82) => Self::compact(bytes),
            Some(0) => Self::old(bytes),
            Some(b'[') => {
                let (kind, name, id, rest) = json(bytes)?;
                *bytes = rest;
                Self::new(Protocol::Json, kind, name, id)
            }
            Some(_) => Err(Short::Malformed("it begins like none of binary, compact and JSON")),
            None => Err(Short::Incomplete),
        }
    }

    #[inline(always)]
    fn strict(bytes: &mut &'a [u8]) -> Result<Self, Short> {
        let [_, 1, _, kind, len @ ..] = take::<8>(bytes)? else {
            return Err(Short::Malformed("the binary protocol's version is not 1"));
        };
        let name = name(bytes, u32::from_be_bytes(len))?;
        Self::new(Protocol::Binary, kind, name, i32::from_be_bytes(take(bytes)?))
    }

    #[inline(always)]
    fn compact(bytes: &mut &'a [u8]) -> Result<Self, Short> {
        let [_, kind_and_version] = take(bytes)?;
        if kind_and_version & 0x1f != 1 {
            return Err(Short::Malformed("the compact protocol's version is not 1"));
        }
        let id = varint::read(bytes)? as i32;
        let len = varint::read(bytes)?;
        Self::new(Protocol::Compact, kind_and_version >> 5, name(bytes, len)?, id)
    }

    #[inline(always)]
    fn old(bytes: &mut &'a [u8]) -> Result<Self, Short> {
        let len = u32::from_be_bytes(take(bytes)?);
        let name = name(bytes, len)?;
        let [kind, id @ ..] = take::<5>(bytes)?;
        Self::new(Protocol::Binary, kind, name, i32::from_be_bytes(id))
    }

    #[inline(always)]
    fn new(protocol: Protocol, kind: u8, name: &'a [u8], id: i32) -> Result<Self, Short> {
        let kind = match kind {
            1 => Kind::Call,
            2 => Kind::Reply,
            3 => Kind::Exception,
            4 => Kind::Oneway,
            _ => return Err(Short::Malformed("its type is none of call, reply, exception and oneway")),
        };
        Ok(Self { protocol, kind, name, id })
    }

    /// The length of the struct in `rest`, which is all of the message after this head.
    #[inline(always)]
    pub(crate) fn body_len(&self, rest: &[u8]) -> Result<usize, Short> {
        if self.protocol != Protocol::Json {
            return Ok(rest.len());
        }
        let body = rest.trim_ascii_end().strip_suffix(b"]");
        body.map(<[u8]>::len).ok_or(Short::Malformed("a JSON message must end with ]"))
    }
}

#[inline(always)]
fn name<'a>(bytes: &mut &'a [u8], len: u32) -> Result<&'a [u8], Short> {
    if len as usize > MAX_NAME {
        return Err(LONG_NAME);
    }
    bytes.split_off(..len as usize).ok_or(Short::Incomplete)
}

/// The type, the name, the id and what follows. Were it a `Head`, no protocol's head could stay in registers.
type JsonHead<'a> = (u8, &'a [u8], i32, &'a [u8]);

#[inline(never)]
fn json(message: &[u8]) -> Result<JsonHead<'_>, Short> {
    let mut rest = &message[1..];
    let (b"1", [b'"', name @ .., b'"']) = (json_item(&mut rest)?, json_item(&mut rest)?) else { return Err(BAD_JSON) };
    // A reply echoes the name as it was written, less any label, and that must still be one string.
    if name.contains(&b'"') {
        return Err(BAD_JSON);
    }
    let mut number = || str::from_utf8(json_item(&mut rest)?).ok().and_then(|text| text.parse().ok()).ok_or(BAD_JSON);
    let (kind, id): (i32, i32) = (number()?, number()?);
    Ok((kind.try_into().unwrap_or(0), name, id, rest))
}

/// Takes what comes before the next comma that is not in a string, and the comma.
fn json_item<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Short> {
    let (mut quoted, mut escaped) = (false, false);
    for (at, byte) in bytes.iter().enumerate() {
        match byte {
            _ if at > MAX_NAME + 2 => return Err(LONG_NAME),
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b',' if !quoted => {
                let item = bytes[..at].trim_ascii();
                *bytes = &bytes[at + 1..];
                return Ok(item);
            }
            b']' | b'{' if !quoted => return Err(BAD_JSON),
            _ => {}
        }
    }
    Err(Short::Incomplete)
}
