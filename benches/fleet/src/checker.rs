use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, io};

/// A framed binary call of `getStatus`, and the end of a reply that says ALIVE.
const CALL: &str = "0000001680010001000000096765745374617475730000000000";
const ALIVE: &str = "0800000000000200";

#[derive(Clone, Copy, PartialEq)]
pub enum Checker {
    /// `tideweir monitor` on its defaults.
    Tideweir,
    /// The same with an admin page, whose metrics are fetched every second.
    TideweirScraped,
    /// HAProxy making the same call.
    HaproxyStatus,
    /// HAProxy's default check, which only connects.
    HaproxyConnect,
}

impl Checker {
    pub fn start(self, tideweir: &Path, targets: &[SocketAddr]) -> io::Result<Process> {
        let folder = env::temp_dir().join(format!("tideweir-fleet-{}", std::process::id()));
        fs::create_dir(&folder)?;
        let (input, log) = (folder.join("input"), File::create(folder.join("log"))?);
        let mut command = Command::new(if self.is_ours() { tideweir } else { "haproxy".as_ref() });
        if self.is_ours() {
            fs::write(&input, targets.iter().map(|target| format!("{target}\n")).collect::<String>())?;
            command.args(["monitor", "--log", "warn", "--targets"]).arg(&input).stdout(log);
            if self == Self::TideweirScraped {
                command.arg(format!("--admin=unix:{}", folder.join("socket").display()));
            }
        } else {
            fs::write(&input, self.haproxy_config(targets, &folder))?;
            command.args(["-db", "-f"]).arg(&input).stderr(log);
        }
        Ok(Process { checker: self, child: command.spawn()?, targets: targets.len(), folder })
    }

    fn is_ours(self) -> bool {
        matches!(self, Self::Tideweir | Self::TideweirScraped)
    }

    fn haproxy_config(self, targets: &[SocketAddr], folder: &Path) -> String {
        let check = match self {
            Self::HaproxyStatus => {
                format!(" option tcp-check\n tcp-check send-binary {CALL}\n tcp-check expect binary {ALIVE}\n")
            }
            _ => String::new(),
        };
        let servers = targets.iter().enumerate().map(|(index, at)| format!(" server s{index} {at} check inter 1s\n"));
        format!(
            "global\n nbthread 1\n maxconn 100\n\
             defaults\n mode tcp\n timeout connect 1s\n timeout client 1s\n timeout server 1s\n\
             listen fleet\n bind {}\n{check}{}",
            folder.join("socket").display(),
            servers.collect::<String>(),
        )
    }
}

/// A checker that runs until this is dropped.
pub struct Process {
    checker: Checker,
    child: Child,
    targets: usize,
    folder: PathBuf,
}

impl Process {
    /// Fetches the metrics, if it serves any.
    pub fn scrape(&self) -> io::Result<()> {
        if self.checker == Checker::TideweirScraped {
            let mut page = UnixStream::connect(self.folder.join("socket"))?;
            page.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
            assert!(io::read_to_string(page)?.lines().count() > self.targets, "there is a line for each target");
        }
        Ok(())
    }

    /// User and system time, over all its threads.
    pub fn cpu_time(&self) -> io::Result<Duration> {
        let mut nanos = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            nanos += first_number(&fs::read_to_string(thread?.path().join("schedstat"))?)?;
        }
        Ok(Duration::from_nanos(nanos))
    }

    /// The most that was ever resident, in bytes.
    pub fn peak_memory(&self) -> io::Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        Ok(first_number(status.split_once("VmHWM:").unwrap_or_default().1)? << 10)
    }

    /// How many targets its log does not show to be up.
    pub fn not_up(&self) -> io::Result<usize> {
        let log = fs::read_to_string(self.folder.join("log"))?;
        if !self.checker.is_ours() {
            return Ok(log.matches(" is DOWN").count() - log.matches(" is UP").count());
        }
        let changes = log.lines().map(|line| line.split_whitespace().skip(1));
        let states: HashMap<_, _> = changes.map(|mut words| (words.next(), words.next())).collect();
        Ok(self.targets - states.values().filter(|state| **state == Some("up")).count())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn first_number(text: &str) -> io::Result<u64> {
    let number = text.split_whitespace().next().and_then(|word| word.parse().ok());
    number.ok_or_else(|| io::Error::other("the checker has exited"))
}
