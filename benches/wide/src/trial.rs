//! One timing: a server and a client, each a process on a core of its own.

use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Result, bail, ensure};
use tempfile::TempDir;

use crate::case::{Case, Library, Place, Side};
use crate::{allocator, apache};

pub struct Trials {
    folder: TempDir,
    millis: u64,
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub rate: f64,
    /// Microseconds of CPU time a call, at the end that is timed.
    pub cpu: f64,
    /// The same at the other end.
    pub other_cpu: f64,
}

impl Trials {
    pub fn new(millis: u64) -> Result<Self> {
        let folder = TempDir::new()?;
        let place = Place { folder: folder.path().into(), port: 0 };
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        fs::write(place.certificate(), identity.cert.pem())?;
        fs::write(place.key(), identity.signing_key.serialize_pem())?;
        allow_many_descriptors();
        Ok(Self { folder, millis })
    }

    pub fn run(&self, row: usize, case: &Case, library: Library) -> Result<Timing> {
        if library == Library::ApacheCpp {
            apache::build_cpp()?;
        }
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let place = Place { folder: self.folder.path().into(), port };
        let command = |side| -> Result<Command> {
            let (role, core) = if side == Side::Server { ("serve", "0") } else { ("call", "1") };
            let mut command = Command::new("taskset");
            command.args(["-c", if side == case.side && case.threads > 1 { "0,1" } else { core }]);
            command.arg(env::current_exe()?).args([role, &row.to_string(), &format!("{library:?}")]);
            command.arg(&place.folder).arg(port.to_string()).stderr(Stdio::inherit());
            // The end that is not timed should keep up.
            if case.mimalloc || side != case.side {
                command.env(allocator::VARIABLE.to_str()?, "1");
            }
            Ok(command)
        };

        let mut server = Ended(command(Side::Server)?.stderr(Stdio::null()).spawn()?);
        while TcpStream::connect(place.ip()).is_err() && UnixStream::connect(place.path()).is_err() {
            ensure!(server.0.try_wait()?.is_none(), "the server ended before it listened");
            thread::sleep(Duration::from_millis(2));
        }
        let output = command(Side::Client)?.args([server.0.id().to_string(), self.millis.to_string()]).output()?;
        let _ = fs::remove_file(place.path());
        let figures: Vec<f64> = str::from_utf8(&output.stdout)?.split_whitespace().flat_map(str::parse).collect();
        match (&figures[..], case.side) {
            (&[rate, cpu, other_cpu], Side::Server) | (&[rate, other_cpu, cpu], Side::Client) => {
                Ok(Timing { rate, cpu, other_cpu })
            }
            _ => bail!("the client failed"),
        }
    }
}

/// A process that ends when this is dropped.
struct Ended(Child);

impl Drop for Ended {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn allow_many_descriptors() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls are given a valid `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        }
    }
}
