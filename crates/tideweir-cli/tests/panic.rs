//! A panic while nobody reads standard error. No command panics on request, so this process stands in for a daemon.

#[path = "../src/console/mod.rs"]
#[allow(dead_code, reason = "the command uses the rest")]
mod console;

use std::io::{BufRead, BufReader};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::stdio::{dup2_stderr, stderr};

#[test]
fn a_panic_does_not_wait_for_the_reader_and_is_reported_in_order() {
    let ((reader, writer), original) = (std::io::pipe().unwrap(), rustix::io::dup(stderr()).unwrap());
    dup2_stderr(writer).unwrap();
    console::detach().unwrap();
    console::eprint("x".repeat(256 << 10));

    let (alive, unwound) = mpsc::channel::<()>();
    let handler = thread::Builder::new().name("handler".to_owned()).spawn(move || {
        let _alive = alive;
        panic!("out of cheese");
    });
    let outcome = unwound.recv_timeout(Duration::from_secs(60));
    console::eprint("the end");
    let lines = BufReader::new(reader).lines().map(Result::unwrap);
    let log: Vec<_> = lines.take_while(|line| line != "the end").skip(1).collect();

    dup2_stderr(original).unwrap();
    drop(std::panic::take_hook());
    assert_eq!(outcome, Err(mpsc::RecvTimeoutError::Disconnected));
    assert!(handler.unwrap().join().is_err());
    assert!(log[0].starts_with("thread 'handler' panicked at") && log[1] == "out of cheese", "{log:?}");
}
