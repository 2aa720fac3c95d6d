use std::ffi::OsStr;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};

/// A server on core 0, which ends when this is dropped.
pub struct Server {
    child: Child,
    pub port: String,
}

impl Server {
    /// One of this program's own servers.
    pub fn own(kind: &str) -> Result<Self> {
        Self::start(env::current_exe()?, &["serve", kind, "PORT"])
    }

    /// `PORT` in an argument stands for a free one.
    pub fn start(program: impl AsRef<OsStr>, arguments: &[&str]) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
        let arguments = arguments.iter().map(|argument| argument.replace("PORT", &port));
        let child =
            Command::new("taskset").args(["-c", "0"]).arg(&program).args(arguments).stdout(Stdio::null()).spawn()?;
        let mut server = Self { child, port };
        while TcpStream::connect(server.address()).is_err() {
            ensure!(server.child.try_wait()?.is_none(), "{} ended before it listened", program.as_ref().display());
            thread::sleep(Duration::from_millis(10));
        }
        Ok(server)
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// The user and system time of all its threads, in nanoseconds.
    pub fn cpu(&self) -> Result<f64> {
        let mut total = 0.0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            total += number_after(&fs::read_to_string(thread?.path().join("schedstat"))?, "")?;
        }
        Ok(total)
    }

    /// The most memory that it has had resident, in MiB.
    pub fn peak_memory(&self) -> Result<f64> {
        peak_memory(self.child.id())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn peak_memory(process: u32) -> Result<f64> {
    Ok(number_after(&fs::read_to_string(format!("/proc/{process}/status"))?, "VmHWM:")? / 1024.0)
}

pub fn output(program: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(program).args(arguments).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

pub fn number_after(text: &str, label: &str) -> Result<f64> {
    let word = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(word.with_context(|| format!("no {label} in {text}"))?.parse()?)
}
