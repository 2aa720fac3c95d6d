use std::io;

use rustix::io::Errno;
use tideweir::client::{Error, ErrorKind};

/// Why a probe got no reply. The text leaves out the address, so that like failures read alike.
#[derive(Debug, Clone)]
pub(crate) enum Fault {
    /// The connection closed. If it was an old one, a new one may work.
    Lost(String),
    /// The target, or the way to it, does not work.
    Remote(String),
    /// The monitor's own machine is short of something.
    Local(String),
}

impl Fault {
    pub(crate) fn of_io(what: &str, error: &io::Error) -> Self {
        match Errno::from_io_error(error) {
            Some(Errno::MFILE | Errno::NFILE) => Self::Local(format!("the monitor is out of descriptors: {error}")),
            Some(Errno::NOBUFS | Errno::NOMEM | Errno::NOSPC | Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT) => {
                Self::Local(format!("the monitor cannot open a connection: {error}"))
            }
            _ => Self::Remote(format!("{what}: {error}")),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let describe = |what: &str| {
            let cause = error.cause().map(|cause| format!(": {cause}")).unwrap_or_default();
            format!("{what}{cause}{}", error.hint().map(|hint| format!("; {hint}")).unwrap_or_default())
        };
        match (error.kind(), error.io_error()) {
            (ErrorKind::Connect, Some(cause)) if cause.raw_os_error().is_some() => Self::of_io("cannot connect", cause),
            (ErrorKind::Connect, _) => Self::Remote(describe("cannot connect")),
            (ErrorKind::ConnectionLost, _) => Self::Lost(describe("lost the connection")),
            (ErrorKind::Invalid, _) => Self::Local(describe("the probe cannot be sent")),
            // These bytes came before the call was sent, so the connection was already spoiled.
            (ErrorKind::Protocol, _) if !error.may_have_run() => Self::Lost(describe("bad reply")),
            _ => Self::Remote(describe("bad reply")),
        }
    }
}
