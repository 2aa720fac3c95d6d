use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::task::{JoinHandle, spawn_blocking};

/// A pipe that has any room takes this much without blocking.
const ATOMIC: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };
const BACKED_UP: usize = 64 << 10;

/// A standard stream that never blocks the runtime, where a reader that stalls would run the calls in flight out of time.
pub struct Outlet {
    stream: Arc<File>,
    pub buffer: Vec<u8>,
    writing: Option<JoinHandle<io::Result<()>>>,
}

impl Outlet {
    pub fn new(stream: impl AsFd) -> io::Result<Self> {
        Ok(Self { stream: Arc::new(stream.as_fd().try_clone_to_owned()?.into()), buffer: Vec::new(), writing: None })
    }

    pub fn is_flushed(&self) -> bool {
        self.buffer.is_empty() && self.writing.is_none()
    }

    pub fn is_backed_up(&self) -> bool {
        self.buffer.len() >= BACKED_UP
    }

    /// Cancelling it loses nothing.
    pub async fn flush(&mut self) -> io::Result<()> {
        while !self.is_flushed() {
            if self.writing.is_some() {
                self.finish_write().await?;
            } else if self.buffer.len() <= ATOMIC && self.has_room() {
                // Waking another thread for each small reply would slow a batch by a third.
                self.stream.write_all(&mem::take(&mut self.buffer))?;
            } else {
                let (mut stream, bytes) = (self.stream.clone(), mem::take(&mut self.buffer));
                self.writing = Some(spawn_blocking(move || stream.write_all(&bytes)));
            }
        }
        Ok(())
    }

    /// Waits for the write that is under way, if any.
    pub async fn finish_write(&mut self) -> io::Result<()> {
        let Some(writing) = &mut self.writing else { return Ok(()) };
        let written = writing.await;
        self.writing = None;
        written?
    }

    fn has_room(&self) -> bool {
        poll(&mut [PollFd::new(&self.stream, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1)
    }
}
