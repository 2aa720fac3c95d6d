use std::fmt;

use bytes::Bytes;

/// Names and values that travel beside a message, in protocols that have room for them.
///
/// Both are kept exactly as sent. `Debug` shows only the names, since values are often secrets.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Headers(Vec<(Bytes, Bytes)>);

impl Headers {
    /// No headers; allocates nothing.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// The last value of that name.
    pub fn get(&self, name: impl AsRef<[u8]>) -> Option<&Bytes> {
        self.0.iter().rfind(|(key, _)| key == name.as_ref()).map(|(_, value)| value)
    }

    /// Adds a header after those already there.
    pub fn push(&mut self, name: impl Into<Bytes>, value: impl Into<Bytes>) {
        self.0.push((name.into(), value.into()));
    }

    /// Every name and value, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Bytes, &Bytes)> {
        self.0.iter().map(|(name, value)| (name, value))
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The memory held beyond the text itself.
    #[inline]
    pub(crate) fn overhead(&self) -> usize {
        self.0.capacity() * size_of::<(Bytes, Bytes)>()
    }
}

impl<N: Into<Bytes>, V: Into<Bytes>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}
