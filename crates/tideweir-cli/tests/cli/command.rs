//! Runs the `tideweir` command to its end.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

#[derive(Debug)]
pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn printed(&self, status: i32, stdout: &str) {
        assert_eq!((self.status, self.stdout.trim_end()), (status, stdout), "{}", self.stderr);
    }

    #[track_caller]
    pub fn complained(&self, status: i32, part: &str) {
        assert!(self.status == status && self.stderr.contains(part), "{self:?}");
    }
}

pub fn tideweir(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tideweir"));
    command.args(args).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn finish(command: &mut Command, input: &str) -> Finished {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // The command may end without reading it all.
        scope.spawn(move || _ = stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished { status: output.status.code().unwrap(), stdout, stderr }
}

pub fn run(args: &[&str]) -> Finished {
    finish(&mut tideweir(args), "")
}

/// Writes a scratch file, and returns its path.
pub fn file(name: &str, text: &str) -> String {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, text).unwrap();
    path.to_str().unwrap().into()
}

/// Writes a self-signed certificate for `host` and its key, and returns their paths.
pub fn certificate(name: &str, host: &str) -> (String, String) {
    let made = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
    (file(&format!("{name}.crt"), &made.cert.pem()), file(&format!("{name}.key"), &made.signing_key.serialize_pem()))
}
