use std::borrow::Borrow;
use std::ops::Deref;

use bytes::Bytes;

/// A `string` that need not be UTF-8, for IDL that keeps raw bytes in strings.
///
/// It differs from `binary` only in the JSON protocol, where it is text and not base64.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct ByteStr(pub Bytes);

impl ByteStr {
    /// Wraps a constant without copying it.
    pub const fn from_static(bytes: &'static [u8]) -> Self {
        Self(Bytes::from_static(bytes))
    }
}

impl Deref for ByteStr {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for ByteStr {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl<T: Into<Bytes>> From<T> for ByteStr {
    fn from(bytes: T) -> Self {
        Self(bytes.into())
    }
}
