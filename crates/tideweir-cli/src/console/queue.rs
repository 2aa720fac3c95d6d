//! A bounded queue of text, and the thread that writes it to a stream.

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::pipe::PIPE_BUF;

/// How many bytes may wait. That is several thousand log lines.
const LIMIT: usize = 1 << 20;
/// A flush gives up on a reader that takes nothing for this long.
const STALL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    pushed: Condvar,
    progressed: Condvar,
}

#[derive(Default)]
struct State {
    entries: VecDeque<Entry>,
    bytes: usize,
    /// Whether the thread has an entry in hand.
    is_writing: bool,
    dropped_lines: u64,
}

enum Entry {
    Text(Box<[u8]>),
    /// This many lines were dropped here.
    Gap(u64),
}

impl Queue {
    pub fn start(stream: BorrowedFd<'static>) -> io::Result<Arc<Self>> {
        let queue = Arc::new(Self::default());
        let shared = queue.clone();
        thread::Builder::new().name("tideweir-log".to_owned()).spawn(move || shared.write_for_ever(stream))?;
        Ok(queue)
    }

    /// Queues `text`, or counts its lines as dropped if the queue is full.
    pub fn push(&self, text: &[u8]) {
        let mut guard = self.lock();
        let state = &mut *guard;
        match state.entries.back_mut() {
            // A gap lasts until half the queue is free, or a slow reader would get a notice for every other line.
            Some(Entry::Gap(lines)) if state.bytes >= LIMIT / 2 => *lines += count_lines(text),
            _ if state.bytes >= LIMIT => state.entries.push_back(Entry::Gap(count_lines(text))),
            _ => return self.append(state, text),
        }
        state.dropped_lines += count_lines(text);
    }

    pub fn push_past_limit(&self, text: &[u8]) {
        self.append(&mut self.lock(), text);
    }

    pub fn dropped_lines(&self) -> u64 {
        self.lock().dropped_lines
    }

    /// Waits until all is written, the reader stalls, or `deadline` comes.
    pub fn flush(&self, deadline: Instant) {
        let mut state = self.lock();
        while state.is_writing || !state.entries.is_empty() {
            let patience = deadline.saturating_duration_since(Instant::now()).min(STALL);
            let (woken, wait) = self.progressed.wait_timeout(state, patience).unwrap_or_else(PoisonError::into_inner);
            if wait.timed_out() || patience.is_zero() {
                return;
            }
            state = woken;
        }
    }

    fn append(&self, state: &mut State, text: &[u8]) {
        state.bytes += text.len();
        state.entries.push_back(Entry::Text(text.into()));
        self.pushed.notify_one();
    }

    fn write_for_ever(&self, stream: BorrowedFd<'_>) {
        // The count outlasts failed writes, so it is reported when a full disk has room again.
        let mut unreported = 0;
        loop {
            let entry = self.next();
            if let Entry::Gap(lines) = entry {
                unreported += lines;
            }
            if unreported > 0 && self.write(stream, notice(unreported).as_bytes()).is_ok() {
                unreported = 0;
            }
            if let Entry::Text(text) = entry
                && self.write(stream, &text).is_err()
            {
                unreported += count_lines(&text);
                self.lock().dropped_lines += count_lines(&text);
            }
        }
    }

    fn next(&self) -> Entry {
        let mut state = self.lock();
        state.is_writing = false;
        self.progressed.notify_all();
        loop {
            if let Some(entry) = state.entries.pop_front() {
                if let Entry::Text(text) = &entry {
                    state.bytes -= text.len();
                }
                state.is_writing = true;
                return entry;
            }
            state = self.pushed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Writes in pieces, so that a flush sees a slow reader's progress through a long message.
    fn write(&self, stream: BorrowedFd<'_>, mut text: &[u8]) -> io::Result<()> {
        while !text.is_empty() {
            match rustix::io::write(stream, &text[..text.len().min(PIPE_BUF)]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => {
                    text = &text[written..];
                    self.progressed.notify_all();
                }
                // Another process that shares the stream may have made it non-blocking.
                Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&stream, PollFlags::OUT)], None),
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// The panic hook pushes too, so a poisoned lock must not cause a second panic.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn count_lines(text: &[u8]) -> u64 {
    text.split_inclusive(|&byte| byte == b'\n').count() as u64
}

/// A line in the log's format. It does not go through the log, whose queue may be full and whose level may hide it.
fn notice(lines: u64) -> String {
    let time = humantime::format_rfc3339_micros(SystemTime::now());
    format!("{time}  WARN log lines were dropped because standard error did not take them lines={lines}\n")
}
