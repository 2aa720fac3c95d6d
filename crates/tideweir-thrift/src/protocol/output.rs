use bytes::Bytes;
use tideweir::buffer::WriteBuf;

/// Where a [`Writer`](super::Writer) puts its bytes, with a limit on how many are worth copying.
#[derive(Debug)]
pub struct Output<'a> {
    buf: &'a mut WriteBuf,
    /// The length of `buf` past which writing is given up; zero once it has been.
    stop_at: usize,
}

impl<'a> Output<'a> {
    /// Appends to `buf`, without limit.
    #[inline]
    pub fn new(buf: &'a mut WriteBuf) -> Self {
        Self { buf, stop_at: usize::MAX }
    }

    #[inline]
    pub(super) fn effort(mut self, bytes: usize) -> Self {
        self.stop_at = self.buf.len().saturating_add(bytes).max(1);
        self
    }

    /// Whether to go on and copy `bytes` more. After one refusal, the answer stays no.
    #[inline(always)]
    pub(super) fn affords(&mut self, bytes: usize) -> bool {
        let affords = self.buf.len() + bytes < self.stop_at;
        if !affords {
            self.stop_at = 0;
        }
        affords
    }

    #[inline]
    pub(super) fn is_complete(&self) -> bool {
        self.stop_at != 0
    }

    #[inline(always)]
    pub(super) fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        self.buf.put(&bytes);
    }

    #[inline(always)]
    pub(super) fn put_slice(&mut self, bytes: &[u8]) {
        if bytes.len() <= 1024 || self.affords(bytes.len()) {
            self.buf.put(bytes);
        }
    }

    #[inline(always)]
    pub(super) fn put_shared(&mut self, bytes: &Bytes) {
        self.buf.put_shared(bytes);
        if bytes.len() >= WriteBuf::LINK_FROM && self.is_complete() {
            self.stop_at = self.stop_at.saturating_add(bytes.len());
        }
    }
}

/// A length as Thrift writes it.
#[inline(always)]
pub(super) fn length(len: usize) -> u32 {
    assert!(len <= i32::MAX as usize, "Thrift cannot express a length above 2,147,483,647");
    len as u32
}
