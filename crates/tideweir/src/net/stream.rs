use std::fmt;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};

/// Without this limit the kernel holds up to 4 MiB for each peer that does not read.
#[cfg(target_os = "linux")]
const KERNEL_UNSENT_LIMIT: u32 = 256 << 10;
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

/// Any byte stream that can carry a connection.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

/// A connected byte stream.
pub struct Stream(Kind);

enum Kind {
    Tcp(TcpStream),
    Unix(UnixStream),
    Other(Box<dyn Io>),
    #[cfg(feature = "tls")]
    Tls(Box<super::tls::Encrypted>),
}

impl Stream {
    /// Takes a TCP connection and sets it up for calls: no delay, keepalive, and little unsent data in the kernel.
    pub fn tcp(stream: TcpStream) -> io::Result<Self> {
        let socket = SockRef::from(&stream);
        socket.set_tcp_nodelay(true)?;
        socket.set_tcp_keepalive(&KEEPALIVE)?;
        #[cfg(target_os = "linux")]
        socket.set_tcp_notsent_lowat(KERNEL_UNSENT_LIMIT)?;
        Ok(Self(Kind::Tcp(stream)))
    }

    /// Takes a connection on a Unix socket.
    pub fn unix(stream: UnixStream) -> Self {
        Self(Kind::Unix(stream))
    }

    /// Takes any other stream, such as an in-memory pipe or a simulated socket.
    pub fn other(io: impl Io) -> Self {
        Self(Kind::Other(Box::new(io)))
    }

    /// What stands in for a stream that has been closed.
    pub(crate) fn closed() -> Self {
        Self::other(tokio::io::empty())
    }

    #[cfg(feature = "tls")]
    pub(super) fn encrypted(stream: super::tls::Encrypted) -> Self {
        Self(Kind::Tls(Box::new(stream)))
    }

    /// What the peer's certificate says of it, if this is TLS and it presented one.
    #[cfg(feature = "tls")]
    pub fn peer_identity(&self) -> Option<super::tls::PeerIdentity> {
        if let Kind::Tls(stream) = &self.0 { stream.peer_identity() } else { None }
    }

    /// The socket, if this is plain TCP.
    pub fn as_tcp(&self) -> Option<&TcpStream> {
        if let Kind::Tcp(stream) = &self.0 { Some(stream) } else { None }
    }

    /// Whether it may hold bytes of its own: written ones until a flush, and arrived ones that the kernel does not count.
    #[inline]
    pub(crate) fn has_own_buffer(&self) -> bool {
        !matches!(self.0, Kind::Tcp(_) | Kind::Unix(_))
    }

    /// How many bytes wait in the kernel to be read, if that can be known. Under TLS they decrypt to a little fewer.
    pub(crate) fn unread(&self) -> Option<u64> {
        rustix::io::ioctl_fionread(self.fd()?).ok()
    }

    /// How many written bytes the peer has yet to acknowledge, as far as can be known.
    pub(crate) fn unacknowledged(&self) -> u64 {
        #[cfg(target_os = "linux")]
        #[expect(unsafe_code, reason = "neither socket2 nor rustix has this request")]
        if let Some(fd) = self.fd() {
            use std::os::fd::AsRawFd;
            let mut bytes: libc::c_int = 0;
            // SAFETY: the descriptor is open, and this request writes one `int`, which outlives the call.
            unsafe { libc::ioctl(fd.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
            return bytes as u64;
        }
        0
    }

    /// Asks that a TCP socket count as readable only once this many bytes wait, or the peer has closed.
    #[cold]
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub(super) fn wake_reader_at(&self, bytes: usize) {
        #[cfg(target_os = "linux")]
        #[expect(unsafe_code, reason = "neither socket2 nor rustix has this option")]
        if let Some(fd) = self.fd() {
            use std::os::fd::AsRawFd;
            let (bytes, size) = (bytes as libc::c_int, size_of::<libc::c_int>() as libc::socklen_t);
            // SAFETY: the descriptor is open, and the option's value is an `int` that outlives the call.
            unsafe {
                libc::setsockopt(fd.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, (&raw const bytes).cast(), size)
            };
        }
    }

    /// Whether the peer has reset the connection. This finds out without reading.
    pub fn is_reset(&self) -> bool {
        self.fd().is_some_and(|fd| matches!(SockRef::from(&fd).take_error(), Ok(Some(_))))
    }

    /// Whether the kernel has sent all that was written, as far as can be known. Ask only once writing is over.
    pub(crate) fn has_sent_all(&self) -> bool {
        #[cfg(target_os = "linux")]
        if let Some(fd) = self.fd().filter(|fd| SockRef::from(fd).set_tcp_notsent_lowat(1).is_ok()) {
            // With that limit, a socket is writable only when nothing is unsent.
            use rustix::event::{PollFd, PollFlags, Timespec, poll};
            return poll(&mut [PollFd::new(&fd, PollFlags::OUT)], Some(&Timespec::default())) != Ok(0);
        }
        true
    }

    fn fd(&self) -> Option<BorrowedFd<'_>> {
        match &self.0 {
            Kind::Tcp(stream) => Some(stream.as_fd()),
            Kind::Unix(stream) => Some(stream.as_fd()),
            Kind::Other(_) => None,
            #[cfg(feature = "tls")]
            Kind::Tls(stream) => stream.carrier().fd(),
        }
    }
}

macro_rules! delegate {
    ($stream:ident . $method:ident ( $($argument:expr),* )) => {
        match &mut $stream.get_mut().0 {
            Kind::Tcp(io) => Pin::new(io).$method($($argument),*),
            Kind::Unix(io) => Pin::new(io).$method($($argument),*),
            Kind::Other(io) => Pin::new(io).$method($($argument),*),
            #[cfg(feature = "tls")]
            Kind::Tls(io) => Pin::new(io).$method($($argument),*),
        }
    };
}

impl AsyncRead for Stream {
    #[inline]
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        delegate!(self.poll_read(cx, buf))
    }
}

impl AsyncWrite for Stream {
    #[inline]
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        delegate!(self.poll_write(cx, buf))
    }

    #[inline]
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        delegate!(self.poll_write_vectored(cx, bufs))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        delegate!(self.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        delegate!(self.poll_shutdown(cx))
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("fd", &self.fd()).finish()
    }
}
