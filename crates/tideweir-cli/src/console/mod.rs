//! Standard error and standard output, written so that a reader who stops cannot stop a daemon.
//!
//! Until [`detach`] is called, writes go straight to the stream and wait for its reader, as a short command should.

mod queue;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, Write};
use std::panic::PanicHookInfo;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anstream::{AutoStream, ColorChoice};
use rustix::fs::fstat;
use rustix::stdio::{stderr, stdout};

use self::queue::Queue;

/// How long a slow reader may delay the end of the process.
const LONGEST_FLUSH: Duration = Duration::from_secs(5);

static QUEUES: OnceLock<Queues> = OnceLock::new();

struct Queues {
    stderr: Arc<Queue>,
    stdout: Arc<Queue>,
}

/// Sends all later output of this module, and panic messages, through bounded queues that threads of their own write.
pub fn detach() -> io::Result<()> {
    let identity = |stream| fstat(stream).ok().map(|file| (file.st_dev, file.st_ino));
    let errors = Queue::start(stderr())?;
    // Streams that lead to one place share a queue, which keeps their lines in order.
    let output = if identity(stdout()) == identity(stderr()) { errors.clone() } else { Queue::start(stdout())? };
    QUEUES.get_or_init(|| Queues { stderr: errors, stdout: output });
    std::panic::set_hook(Box::new(report_panic));
    Ok(())
}

/// Writes a line to standard output.
pub fn print(line: impl fmt::Display) {
    let line = format!("{line}\n");
    match QUEUES.get() {
        Some(queues) => queues.stdout.push(line.as_bytes()),
        None => _ = io::stdout().write_all(line.as_bytes()),
    }
}

/// Writes a message to standard error, in order with the log. Its colours are removed if the stream takes none.
pub fn eprint(message: impl fmt::Display) {
    let _ = Log.write_all(for_stderr(message).as_bytes());
}

/// Like [`eprint`], for the one message that says why the process ends. A full queue does not drop it.
pub fn eprint_last(message: impl fmt::Display) {
    match QUEUES.get() {
        Some(queues) => queues.stderr.push_past_limit(for_stderr(message).as_bytes()),
        None => eprint(message),
    }
}

/// How many lines never reached standard error.
pub fn dropped_lines() -> u64 {
    QUEUES.get().map_or(0, |queues| queues.stderr.dropped_lines())
}

/// Standard error for the log. Each write is kept or dropped whole, so it should hold whole lines.
pub struct Log;

impl Write for Log {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        match QUEUES.get() {
            Some(queues) => queues.stderr.push(lines),
            None => io::stderr().write_all(lines)?,
        }
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Waits for the queued output when it is dropped, which a panic of the main thread does too.
pub struct FlushOnDrop;

impl Drop for FlushOnDrop {
    fn drop(&mut self) {
        let Some(queues) = QUEUES.get() else { return };
        let deadline = Instant::now() + LONGEST_FLUSH;
        queues.stderr.flush(deadline);
        if !Arc::ptr_eq(&queues.stdout, &queues.stderr) {
            queues.stdout.flush(deadline);
        }
    }
}

fn for_stderr(message: impl fmt::Display) -> String {
    let text = format!("{message}\n");
    match AutoStream::choice(&io::stderr()) {
        ColorChoice::Never => anstream::adapter::strip_str(&text).to_string(),
        _ => text,
    }
}

/// The standard hook writes to standard error from the thread that panicked, which may be an I/O thread.
fn report_panic(panic: &PanicHookInfo<'_>) {
    let (thread, backtrace) = (thread::current(), Backtrace::capture());
    let name = thread.name().unwrap_or("<unnamed>");
    match backtrace.status() {
        BacktraceStatus::Captured => eprint(format_args!("thread '{name}' {panic}\nstack backtrace:\n{backtrace}")),
        _ => eprint(format_args!("thread '{name}' {panic}")),
    }
}
