//! Replacing a running server with a new process, without refusing a connection. It needs the feature `restart`.
//!
//! The old process starts its program again and passes it the listening sockets. Both accept until the new one says
//! that it is ready; then the old one [shuts down](crate::Running::shutdown). The sockets never close, and a successor
//! that fails to start does no harm. Sockets and readiness follow systemd's conventions when it is in charge.
//!
//! ```no_run
//! # use tideweir::{Server, Service, restart::Handover};
//! # async fn run(service: impl Service, restart_requested: impl AsyncFn()) -> std::io::Result<()> {
//! let mut handover = Handover::inherit()?;
//! let running = Server::new(service).bind(handover.listen(&"127.0.0.1:9090".parse().unwrap())?)?;
//! handover.ready()?;
//! loop {
//!     restart_requested().await;
//!     match handover.start_successor().await {
//!         Ok(_) => break,
//!         Err(error) => eprintln!("still serving: {error}"),
//!     }
//! }
//! running.shutdown().await;
//! # Ok(()) }
//! ```

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::process::{self, Child, Command};
use std::time::Duration;
use std::{env, slice};

use listenfd::ListenFd;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use sd_notify::NotifyState;

use crate::net::{Address, Listener};

/// Holds the id of the predecessor, whose end of a socket pair leads to the successor's standard input.
const PREDECESSOR: &str = "TIDEWEIR_PREDECESSOR";
const READY_WITHIN: Duration = Duration::from_secs(60);

/// A process's listening sockets, which it may have inherited and can pass on.
///
/// It keeps them open, so drop it when the server stops without a successor.
#[derive(Debug)]
pub struct Handover {
    offered: Vec<Socket>,
    used: Vec<Socket>,
    predecessor: Option<UnixStream>,
}

#[derive(Debug)]
struct Socket {
    /// The address as it was asked for, which may have a name or port 0. It is empty for a socket of systemd's.
    name: String,
    listener: Listener,
}

impl Handover {
    /// Takes the sockets of the predecessor or of systemd, if there is one.
    ///
    /// Call it once, before any thread starts: it removes systemd's variables from the environment.
    pub fn inherit() -> io::Result<Self> {
        if !env::var(PREDECESSOR).is_ok_and(|id| id.parse() == Ok(parent_id())) {
            return Ok(Self { offered: from_systemd()?, used: Vec::new(), predecessor: None });
        }
        let channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let offered = std::iter::from_fn(|| Socket::receive(&channel).transpose()).collect::<io::Result<_>>()?;
        Ok(Self { offered, used: Vec::new(), predecessor: Some(channel) })
    }

    /// The inherited socket for `address`, or else a new one.
    pub fn listen(&mut self, address: &Address) -> io::Result<Listener> {
        let name = address.to_string();
        let is_wanted = |socket: &Socket| socket.name == name || socket.listener.address() == address;
        match self.offered.iter().position(is_wanted) {
            Some(index) => {
                let inherited = self.offered.remove(index);
                self.keep(inherited)
            }
            None => self.keep(Socket { name, listener: Listener::bind(address)? }),
        }
    }

    /// The sockets from systemd that [`listen`](Self::listen) has not taken.
    pub fn activated(&mut self) -> io::Result<Vec<Listener>> {
        let activated: Vec<_> = self.offered.extract_if(.., |socket| socket.name.is_empty()).collect();
        activated.into_iter().map(|socket| self.keep(socket)).collect()
    }

    /// Tells systemd and the predecessor that this process is serving, and closes the sockets that it has not taken.
    pub fn ready(&mut self) -> io::Result<()> {
        self.offered.clear();
        // systemd must know its new main process before the old one exits.
        sd_notify::notify(&[NotifyState::MainPid(process::id()), NotifyState::Ready])?;
        self.predecessor.take().map_or(Ok(()), |mut channel| channel.write_all(&[1]))
    }

    /// Runs the program again with the same arguments, and returns the new process's id once that is
    /// [`ready`](Self::ready). Then it is time to shut down.
    ///
    /// The program is looked up afresh, so this also upgrades. If the successor exits or is not ready within a minute,
    /// nothing has changed, and this may be called again.
    pub async fn start_successor(&mut self) -> io::Result<u32> {
        let sockets = self.used.iter().map(Socket::try_clone).collect::<io::Result<Vec<_>>>()?;
        let id = tokio::task::spawn_blocking(move || hand_over(&sockets)).await??;
        self.used.clear();
        Ok(id)
    }

    fn keep(&mut self, socket: Socket) -> io::Result<Listener> {
        self.used.push(socket.try_clone()?);
        Ok(socket.listener)
    }
}

fn from_systemd() -> io::Result<Vec<Socket>> {
    let mut given = ListenFd::from_env();
    let count = given.len();
    let take = |index| {
        let tcp = given.take_tcp_listener(index).map(|listener| listener.map(OwnedFd::from));
        let fd = tcp.or_else(|_| given.take_unix_listener(index).map(|listener| listener.map(OwnedFd::from)));
        let unfit = || io::Error::other(format!("socket {index} from systemd is not a TCP or Unix stream socket"));
        Ok(Socket { name: String::new(), listener: fd.ok().flatten().ok_or_else(unfit)?.try_into()? })
    };
    (0..count).map(take).collect()
}

fn hand_over(sockets: &[Socket]) -> io::Result<u32> {
    let (channel, theirs) = UnixStream::pair()?;
    channel.set_read_timeout(Some(READY_WITHIN))?;
    channel.set_write_timeout(Some(READY_WITHIN))?;
    let mut arguments = env::args_os();
    let program = arguments.next().ok_or_else(|| io::Error::other("the program has no name"))?;
    let successor = Command::new(&program)
        .args(arguments)
        .env(PREDECESSOR, process::id().to_string())
        .stdin(OwnedFd::from(theirs))
        .spawn()
        .map_err(|error| io::Error::new(error.kind(), format!("cannot run {}: {error}", program.display())))?;
    let told = sockets.iter().try_for_each(|socket| socket.send(&channel)).and_then(|()| {
        channel.shutdown(std::net::Shutdown::Write)?;
        (&channel).read_exact(&mut [0])
    });
    match told {
        Ok(()) => Ok(successor.id()),
        Err(error) => Err(give_up(successor, &error)?),
    }
}

fn give_up(mut successor: Child, cause: &io::Error) -> io::Result<io::Error> {
    successor.kill()?;
    successor.wait()?;
    Ok(io::Error::other(match cause.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => format!("the new process was not ready in {READY_WITHIN:?}"),
        _ => "the new process ended before it was ready".to_owned(),
    }))
}

/// On the channel, each is a byte that carries the descriptor, the length of the name, and the name.
impl Socket {
    fn send(&self, mut channel: &UnixStream) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut control, fd) = (SendAncillaryBuffer::new(&mut space), self.listener.as_fd());
        control.push(SendAncillaryMessage::ScmRights(slice::from_ref(&fd)));
        sendmsg(channel, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
        channel.write_all(&(self.name.len() as u16).to_be_bytes())?;
        channel.write_all(self.name.as_bytes())
    }

    fn receive(mut channel: &UnixStream) -> io::Result<Option<Self>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        if recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?.bytes == 0 {
            return Ok(None);
        }
        let fd = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        let fd = fd.ok_or_else(|| io::Error::other("a socket from the old process did not arrive"))?;
        fcntl_setfd(&fd, FdFlags::CLOEXEC)?;
        let mut len = [0; 2];
        channel.read_exact(&mut len)?;
        let name = io::read_to_string(channel.take(u16::from_be_bytes(len).into()))?;
        Ok(Some(Self { name, listener: fd.try_into()? }))
    }

    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { name: self.name.clone(), listener: self.listener.as_fd().try_clone_to_owned()?.try_into()? })
    }
}
