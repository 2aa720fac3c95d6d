use super::Transport;
use crate::WireError;

const HTTP: [&[u8; 4]; 10] = [b"GET ", b"POST", b"PUT ", b"HEAD", b"OPTI", b"DELE", b"PATC", b"CONN", b"TRAC", b"HTTP"];

/// Other protocols that open with text, by their first four bytes.
const TEXTS: [(&[&[u8; 4]], &str); 3] = [
    (&[b"PRI "], "HTTP/2 or gRPC"),
    (&[b"SSH-"], "SSH"),
    (&[b"PROX", b"\r\n\r\n"], "the PROXY protocol of a load balancer"),
];

impl Transport {
    /// Tells the transport from the first bytes that a peer sent, or returns `None` if that takes more. Six suffice.
    ///
    /// ```
    /// use tideweir_thrift::Transport;
    ///
    /// assert_eq!(Transport::detect(b"\0\0\0\x15\x80\x01"), Ok(Some(Transport::Framed)));
    /// assert_eq!(Transport::detect(b"\0\0"), Ok(None));
    /// assert_eq!(Transport::detect(b"\x16\x03").unwrap_err().to_string(), "not Thrift: this looks like TLS");
    /// ```
    pub fn detect(opening: &[u8]) -> Result<Option<Self>, WireError> {
        let unrecognised = || WireError::Unrecognised(opening[..opening.len().min(16)].into());
        let transport = match *opening {
            [0x80, 1, ..] | [b'[', ..] => Self::Buffered,
            [0x82, version, ..] if version & 0x1f == 1 => Self::Buffered,
            [0x15 | 0x16, 3, ..] => return Err(WireError::Foreign("TLS")),
            [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => return Err(WireError::Foreign("Thrift's zlib transport")),
            [b'*', b'1'..=b'9', b'\r', ..] => return Err(WireError::Foreign("Redis's protocol")),
            [0x80..=0xff, _, ..] => return Err(unrecognised()),
            [a, b, c, d, ..] if HTTP.contains(&&[a, b, c, d]) => Self::Http,
            [a, b, c, d, ..]
                if [a, b, c, d].iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) =>
            {
                let known = TEXTS.iter().find(|(openings, _)| openings.contains(&&[a, b, c, d]));
                return Err(known.map_or_else(unrecognised, |(_, name)| WireError::Foreign(name)));
            }
            // A client's START with a mechanism's name, or a server's refusal with its reason.
            [1, 0, 0, 0, 1..=20, b'A'..=b'Z', ..] | [3 | 4, 0, 0, 0, 1..=0xff, b' '..=b'~', ..] => Self::Sasl,
            [_, _, _, _, 0x80, 1, ..] | [_, _, _, _, b'[' | 0, _, ..] => Self::Framed,
            [_, _, _, _, 0x82, version, ..] if version & 0x1f == 1 => Self::Framed,
            [_, _, _, _, 0x0f, 0xff, ..] => Self::Header,
            [_, _, _, _, 0x10, 0, ..] => Self::TtHeader,
            // The old binary protocol opens with the length of the method's name.
            [0, 0, _, _, b'A'..=b'Z' | b'a'..=b'z' | b'_', ..] => Self::Buffered,
            [_, _, _, _, 0x90, 1, ..] => return Err(WireError::Foreign("Kitex's Protobuf")),
            [_, _, _, _, 0xff, 0xaf, ..] => return Err(WireError::Foreign("Kitex's mesh header")),
            [_, _, _, _, _, _, ..] => return Err(unrecognised()),
            _ => return Ok(None),
        };
        Ok(Some(transport))
    }
}
