use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use socket2::{Domain, SockAddr, SockRef, Socket, Type};
use tokio::net::{TcpListener, UnixListener};

use super::{Address, Peer};

/// The kernel cuts this down to its own limit.
const BACKLOG: i32 = 65_535;

/// A socket that is listening. It belongs to no runtime until a server takes it.
#[derive(Debug)]
pub struct Listener {
    socket: Socket,
    address: Address,
}

impl Listener {
    /// Listens on `address`. Port 0 picks a free port, and a Unix socket that a dead process left is replaced.
    pub fn bind(address: &Address) -> io::Result<Self> {
        let socket = match address {
            Address::Ip(address) => bind_tcp(*address),
            Address::Host(host, port) => bind_host(host, *port),
            Address::Unix(path) => bind_unix(path),
        };
        let describe = |error: io::Error| io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"));
        socket.and_then(|socket| Self::try_from(OwnedFd::from(socket))).map_err(describe)
    }

    /// Where it listens.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Joins the current runtime.
    pub(crate) fn into_incoming(self) -> io::Result<Incoming> {
        let fd = OwnedFd::from(self.socket);
        match self.address {
            Address::Unix(_) => UnixListener::from_std(fd.into()).map(Incoming::Unix),
            _ => TcpListener::from_std(fd.into()).map(Incoming::Tcp),
        }
    }
}

/// A listener on a runtime. The sockets that it accepts belong to none, and may go to any.
pub(crate) enum Incoming {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Incoming {
    pub(crate) async fn accept(&self) -> io::Result<(Socket, Peer)> {
        match self {
            Self::Tcp(listener) => {
                let (stream, peer) = listener.accept().await?;
                Ok((stream.into_std()?.into(), Peer::Ip(peer)))
            }
            Self::Unix(listener) => Ok((listener.accept().await?.0.into_std()?.into(), Peer::Local)),
        }
    }

    /// Asks the kernel itself, since the runtime may not have heard of the newest clients yet.
    pub(crate) fn accept_now(&self) -> io::Result<(Socket, Peer)> {
        let (socket, peer) = match self {
            Self::Tcp(listener) => SockRef::from(listener).accept()?,
            Self::Unix(listener) => SockRef::from(listener).accept()?,
        };
        socket.set_nonblocking(true)?;
        Ok((socket, peer.as_socket().map_or(Peer::Local, Peer::Ip)))
    }
}

/// Adopts a socket that already listens, such as one from systemd.
impl TryFrom<OwnedFd> for Listener {
    type Error = io::Error;

    fn try_from(fd: OwnedFd) -> io::Result<Self> {
        let socket = Socket::from(fd);
        socket.set_nonblocking(true)?;
        let local = socket.local_addr()?;
        let path = || Address::Unix(local.as_pathname().unwrap_or(Path::new("")).to_owned());
        Ok(Self { address: local.as_socket().map_or_else(path, Address::Ip), socket })
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// What a server can listen on: an address, its text, or a [`Listener`].
pub trait Listen {
    /// Starts to listen.
    fn listen(self) -> io::Result<Listener>;
}

impl Listen for Listener {
    fn listen(self) -> io::Result<Listener> {
        Ok(self)
    }
}

impl Listen for &Address {
    fn listen(self) -> io::Result<Listener> {
        Listener::bind(self)
    }
}

impl Listen for SocketAddr {
    fn listen(self) -> io::Result<Listener> {
        Listener::bind(&self.into())
    }
}

impl Listen for &str {
    fn listen(self) -> io::Result<Listener> {
        Listener::bind(&self.parse().map_err(|error| io::Error::new(ErrorKind::InvalidInput, error))?)
    }
}

impl Listen for &String {
    fn listen(self) -> io::Result<Listener> {
        self.as_str().listen()
    }
}

impl Listen for String {
    fn listen(self) -> io::Result<Listener> {
        self.as_str().listen()
    }
}

fn bind_tcp(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

/// IPv4 comes first: a client that is told `localhost` tries both, and one that is told `127.0.0.1` does not.
fn bind_host(host: &str, port: u16) -> io::Result<Socket> {
    bind_tcp((host, port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6).ok_or(ErrorKind::AddrNotAvailable)?)
}

fn bind_unix(path: &Path) -> io::Result<Socket> {
    let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
    if is_socket && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
        std::fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}
