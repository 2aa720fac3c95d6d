//! The example's two halves against each other, and its codecs against every split of their input.

use kv::{ClientCodec, Command, ServerCodec, Store};
use tideweir::client::{CallOptions, Connection, Connector, Options};
use tideweir::codec::testing::{Outcome, check_client, check_server};
use tideweir::{Running, Server};

fn commands(input: &str) -> Outcome<Command> {
    check_server(|| ServerCodec::new(&tideweir::Connection::detached()), input.as_bytes(), |call| call.request)
}

#[test]
fn commands_are_read_alike_in_every_split() {
    let read = commands("*2\r\n$3\r\nGET\r\n$2\r\n\r\n\r\n\r\n set  a b\n*1\r\n$0\r\n\r\n");
    assert_eq!(read.messages, [&["GET", "\r\n"][..], &["set", "a", "b"], &[""]].map(Command::new));
    assert_eq!(read.error, None);
}

#[test]
fn what_is_not_a_command_is_told_why() {
    for (input, cause) in [
        ("*x\r\n", "not a number"),
        ("*1\n", "CRLF"),
        ("*1\r\n$-2\r\n", "not a number"),
        ("*1\r\n$999999999\r\n", "over the limit"),
        ("*999999999\r\n", "over the limit"),
        ("*1\r\n$1\r\nab\r\n", "longer than its length"),
        ("*1\r\n:1\r\n", "array of strings"),
        ("*1\r\n*1\r\n$1\r\na\r\n", "array of strings"),
        ("*1\r\n?\r\n", "begins no value"),
        ("SET a \"b c\"\r\n", "quotes"),
        ("POST / HTTP/1.1\r\n\r\nSET a b\r\n", "not an HTTP server"),
    ] {
        let read = commands(input);
        let reply = String::from_utf8_lossy(&read.written);
        assert!(read.messages.is_empty() && reply.starts_with("-ERR Protocol error: "), "{input:?} gave {read:?}");
        assert!(reply.contains(cause), "{input:?} gave {reply}");
    }
}

#[test]
fn replies_are_read_alike_in_every_split() {
    let read =
        |input: &str| check_client(ClientCodec::default, input.as_bytes(), |reply| format!("{:?}", reply.content));
    let expected = [r#"Response(Status(b"OK"))"#, r#"Response(Array([Integer(-7), Array([Nil]), String(b"\r\n")]))"#];
    assert_eq!(read("+OK\r\n*3\r\n:-7\r\n*1\r\n$-1\r\n$2\r\n\r\n\r\n").messages, expected);
    assert!(read(&("*1\r\n".repeat(40) + ":1\r\n")).error.unwrap().contains("nested"));
}

async fn connect(server: &Running) -> Connection<ClientCodec> {
    let connector = Connector::new(Options::new(), |_| ClientCodec::default());
    connector.connect(&server.address().clone().into()).await.unwrap()
}

async fn say(connection: &Connection<ClientCodec>, words: &str) -> String {
    let command = Command::new(&words.split(' ').collect::<Vec<_>>());
    connection.call(&command, &CallOptions::new()).await.unwrap().to_string()
}

#[tokio::test]
async fn it_keeps_values_and_passes_messages_on() {
    let server = Server::new(Store::default()).bind("127.0.0.1:0").unwrap();
    let (client, subscriber) = (connect(&server).await, connect(&server).await);
    assert_eq!(say(&subscriber, "subscribe news tides news").await, r#"["subscribe", "news", 2]"#);
    for (command, reply) in [
        ("PING", "PONG"),
        ("GET a", "nil"),
        ("set a 9223372036854775806", "OK"),
        ("INCR a", "9223372036854775807"),
        ("INCR a", "ERR value is not an integer or out of range"),
        ("INCR b", "1"),
        ("GET b", "\"1\""),
        ("DEL a b c", "2"),
        ("GET", r"ERR wrong number of arguments for \'get\' command"),
        ("FLY", r"ERR unknown command \'fly\'"),
        ("PUBLISH weather rain", "0"),
        ("PUBLISH tides high", "1"),
    ] {
        assert_eq!(say(&client, command).await, reply);
    }
    assert_eq!(subscriber.pushed().await.unwrap().to_string(), r#"["message", "tides", "high"]"#);
}
