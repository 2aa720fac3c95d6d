use tideweir::client::{CallOptions, Connector, Options};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use crate::mock::*;

#[tokio::test(start_paused = true)]
async fn a_oneway_call_is_done_when_it_is_written_whatever_waits_behind_it() {
    let (client, _peer) = Peer::session(Options::new()).await;
    settle().await;
    let _stuck = spawn(&client, "x".repeat(50_000), &PLAIN);
    client.send(&"note".to_owned(), &PLAIN).await.unwrap();
}

/// A socket that has been closed answers a late reply with a reset, and drops what it has yet to send.
#[tokio::test]
async fn a_late_reply_does_not_destroy_the_last_oneway_call() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let listener = socket.listen(1).unwrap();
    let endpoint = listener.local_addr().unwrap().into();
    let connection = Connector::new(Options::new(), |_| Line).connect(&endpoint).await.unwrap();
    let (mut server, _) = listener.accept().await.unwrap();

    connection.call(&"slow".to_owned(), &CallOptions::new().timeout(ms(1))).await.unwrap_err();
    let note = "x".repeat(30_000);
    connection.send(&note, &PLAIN).await.unwrap();
    drop(connection);
    settle().await;
    server.write_all(b"0 slow\n").await.unwrap();
    let mut received = String::new();
    server.read_to_string(&mut received).await.unwrap();
    assert!(received.trim_end().ends_with(&note));
}
