use std::io::ErrorKind;
use std::time::Duration;

use tideweir::{Pool, Server, Watermarks};

use crate::lines::*;

fn complaint(configure: impl FnOnce(Server<Verbs>) -> Server<Verbs>) -> String {
    let error = configure(server().0).start().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    error.to_string()
}

#[tokio::test]
async fn a_contradictory_setting_is_named_at_start_up() {
    let cases = [
        (
            complaint(|it| it.connection_calls(Watermarks::new(4, 8))),
            "connection_calls: the low watermark (8) is above",
        ),
        (complaint(|it| it.server_calls(Watermarks::new(0, 0))), "server_calls: the high watermark is 0"),
        (complaint(|it| it.unsent_bytes(Watermarks::new(1, 2))), "unsent_bytes: the low watermark (2) is above"),
        (complaint(|it| it.memory_budget(10)), "memory_budget is 10 bytes"),
        (complaint(|it| it.idle_timeout(Duration::ZERO)), "idle_timeout must be above zero"),
        (complaint(|it| it.threads(0)), "at least one I/O thread"),
        (complaint(|it| it.barrier("ecko")), "no method called \"ecko\""),
        (complaint(|it| it.run_on("echo", Pool::new("a").threads(0))), "needs at least one thread"),
        (
            complaint(|it| it.run_on("echo", Pool::new("a")).run_on("blob", Pool::new("a").queue(1))),
            "different settings",
        ),
        #[cfg(target_os = "linux")]
        (complaint(|it| it.pin_threads([0]).reserve_cores([0])), "core 0 is reserved"),
    ];
    for (complaint, expected) in cases {
        assert!(complaint.contains(expected), "{complaint:?} lacks {expected:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn extreme_settings_work() {
    let (server, _) = start(|server| {
        let (most, least) = (Watermarks::new(usize::MAX, usize::MAX), Watermarks::new(1, 0));
        let server = server.server_calls(most).unsent_bytes(least).memory_budget(usize::MAX);
        server
            .max_message_size(usize::MAX)
            .idle_timeout(Duration::MAX)
            .stall_timeout(Duration::MAX)
            .max_wait(Duration::MAX)
    });
    assert_eq!(crowd(&server, 1, &"sleep 1 9000\n".repeat(9)).await[0].replies(9).await, numbered(9, "9000x"));
}
