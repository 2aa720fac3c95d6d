//! A proxy that has more clients than descriptors.

use std::process::Command;
use std::thread;

use super::Proxy;
use super::peer::{Backend, Message, REPLY};

#[test]
fn clients_wait_in_the_backlog_until_there_are_descriptors_for_them() {
    for flags in [&[][..], &["--protocol", "binary"], &["--share"]] {
        let script = r#"ulimit -n 100 && exec "$0" proxy --threads 1 --listen 127.0.0.1:0 --backend "$@""#;
        let mut command = Command::new("sh");
        let proxy = Proxy::start(
            command.args(["-c", script, env!("CARGO_BIN_EXE_tideweir"), &Backend::named("a")]).args(flags),
        );
        let mut clients: Vec<_> = (0..120).map(|_| proxy.connect()).collect();
        clients.iter_mut().for_each(|client| client.send(&Message::call("who", 1)));
        thread::scope(|scope| {
            for mut client in clients {
                scope.spawn(move || assert_eq!(client.receive(), Message::new(REPLY, "who", 1, "a who"), "{flags:?}"));
            }
        });
    }
}
