use super::{Dialect, Found, Meta, Sink, check_protocol};
use crate::WireError;
use crate::message::{Short, take};

/// The header that names the service, where a server has several.
pub(crate) const SERVICE: &str = "isn";
/// The reply header that asks the client to stop using the connection.
pub(crate) const RETIRE: &str = "crrst";

const PADDING: u8 = 0;
const NAMED: u8 = 1;
const NUMBERED: u8 = 0x10;
const TOKEN: u8 = 0x11;
/// The name under which Kitex shows the contents of a `TOKEN` block.
const TOKEN_NAME: &[u8] = b"RPC_TRANSIT_gdpr-token";
/// The numbered key of the timeout, in milliseconds.
const TIMEOUT: u16 = 12;
/// The numbered keys that are shown as headers. The others describe one hop's connection, and are dropped.
const NAMES: [(u16, &str); 9] = [
    (2, "tt-log-id"),
    (3, "tt-from-service"),
    (4, "tt-from-cluster"),
    (5, "tt-from-idc"),
    (6, "tt-to-service"),
    (7, "tt-to-cluster"),
    (8, "tt-to-idc"),
    (10, "tt-env"),
    (20, "tt-from-method"),
];

/// The header of Kitex and Volo: fixed-width numbers, and keys that are either names or numbers.
pub(crate) struct TtHeader;

impl Dialect for TtHeader {
    const MAGIC: [u8; 2] = [0x10, 0];
    const MAY_FRAME: bool = true;

    #[inline]
    fn read(mut header: &[u8], found: &mut Found<'_>) -> Result<bool, WireError> {
        let header = &mut header;
        let [protocol, transforms] = take(header)?;
        check_protocol(protocol.into())?;
        if transforms > 0 {
            return Err(WireError::Transform(take::<1>(header)?[0].into()));
        }
        while let Some(&block) = header.split_off_first() {
            match block {
                PADDING => {}
                NAMED => {
                    for _ in 0..read_number(header)? {
                        found.pair(read_string(header)?, read_string(header)?)?;
                    }
                }
                NUMBERED => {
                    for _ in 0..read_number(header)? {
                        let (key, value) = (read_number(header)?, read_string(header)?);
                        if key == TIMEOUT {
                            found.timeout(value);
                        } else if let Some((_, name)) = NAMES.iter().find(|(known, _)| *known == key)
                            && !value.is_empty()
                        {
                            found.pair(name.as_bytes(), value)?;
                        }
                    }
                }
                TOKEN => found.pair(TOKEN_NAME, read_string(header)?)?,
                // It has no length by which to skip it.
                _ => break,
            }
        }
        Ok(false)
    }

    #[inline]
    fn write(protocol: u8, meta: &Meta<'_>, millis: Option<&str>, out: &mut impl Sink) {
        out.put(&[protocol, 0]);
        let key_of = |name: &[u8]| NAMES.iter().find(|(_, known)| known.as_bytes() == name).map(|(key, _)| *key);
        let numbered = meta.headers.iter().filter(|(name, _)| key_of(name).is_some()).count();

        write_block(NAMED, meta.headers.iter().len() - numbered + usize::from(meta.service.is_some()), out);
        for (name, value) in meta.headers.iter().filter(|(name, _)| key_of(name).is_none()) {
            write_string(name, out);
            write_string(value, out);
        }
        if let Some(service) = meta.service {
            write_string(SERVICE.as_bytes(), out);
            write_string(service.as_bytes(), out);
        }

        write_block(NUMBERED, numbered + usize::from(millis.is_some()), out);
        for (key, value) in meta.headers.iter().filter_map(|(name, value)| Some((key_of(name)?, value))) {
            out.put(&key.to_be_bytes());
            write_string(value, out);
        }
        if let Some(millis) = millis {
            out.put(&TIMEOUT.to_be_bytes());
            write_string(millis.as_bytes(), out);
        }
    }
}

#[inline]
fn read_number(header: &mut &[u8]) -> Result<u16, Short> {
    take(header).map(u16::from_be_bytes)
}

#[inline]
fn read_string<'a>(header: &mut &'a [u8]) -> Result<&'a [u8], Short> {
    let len = read_number(header)?;
    header.split_off(..usize::from(len)).ok_or(Short::Incomplete)
}

#[inline(always)]
fn write_block(kind: u8, count: usize, out: &mut impl Sink) {
    if count > 0 {
        out.put(&[kind, (count >> 8) as u8, count as u8]);
    }
}

/// A string too long for its length makes the header too long, and that is refused before anything is sent.
#[inline(always)]
fn write_string(text: &[u8], out: &mut impl Sink) {
    out.put(&(text.len() as u16).to_be_bytes());
    out.put(text);
}
