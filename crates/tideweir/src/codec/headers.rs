use std::fmt;

use bytes::Bytes;

/// Names and values that travel beside a message, in protocols that have room for them.
///
/// Both are kept exactly as sent. `Debug` shows only the names, since values are often secrets.
#[derive(Clone, Default, PartialEq, Eq)]
#[expect(clippy::box_collection, reason = "most calls have none, and then move and drop a single word")]
pub struct Headers(Option<Box<Vec<(Bytes, Bytes)>>>);

impl Headers {
    /// No headers; allocates nothing.
    pub const fn new() -> Self {
        Self(None)
    }

    /// The last value of that name.
    pub fn get(&self, name: impl AsRef<[u8]>) -> Option<&Bytes> {
        self.pairs().iter().rfind(|(key, _)| key == name.as_ref()).map(|(_, value)| value)
    }

    /// Adds a header after those already there.
    pub fn push(&mut self, name: impl Into<Bytes>, value: impl Into<Bytes>) {
        self.0.get_or_insert_default().push((name.into(), value.into()));
    }

    /// Every name and value, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Bytes, &Bytes)> {
        self.pairs().iter().map(|(name, value)| (name, value))
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The memory held beyond the text itself.
    #[inline]
    pub(crate) fn overhead(&self) -> usize {
        self.0.as_ref().map_or(0, |pairs| pairs.capacity() * size_of::<(Bytes, Bytes)>())
    }

    #[inline]
    fn pairs(&self) -> &[(Bytes, Bytes)] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }
}

impl<N: Into<Bytes>, V: Into<Bytes>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut headers = Self::new();
        pairs.into_iter().for_each(|(name, value)| headers.push(name, value));
        headers
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.pairs().iter().map(|(name, _)| name)).finish()
    }
}
