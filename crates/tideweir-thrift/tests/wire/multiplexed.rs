use tideweir::{Server, Service};
use tideweir_thrift::{ClientError, Multiplexed, Protocol, RequireSasl, Transport};

use crate::support::*;

fn services() -> Multiplexed {
    Multiplexed::new().service("A", Mirror("first")).service("B", Mirror("second"))
}

#[tokio::test]
async fn a_label_selects_the_service() {
    for (transport, protocol) in PAIRS {
        let plain = connect(Server::new(services().default_service(Mirror("default"))), builder(transport, protocol));
        for (client, expected) in [(plain.service("A"), "first"), (plain.service("B"), "second"), (plain, "default")] {
            let reply = client.call("who", text(protocol, "")).await.unwrap();
            assert_eq!(text_of(protocol, &reply.body), format!("{expected} who -"));
        }
    }
}

#[tokio::test]
async fn a_reply_has_the_bare_name_and_a_oneway_call_has_none() {
    let calls = b"\x82\x21\x01\x06B:note\0\x82\x21\x02\x03B:f\0";
    assert_eq!(exchange(Server::new(services()), calls).await, b"\x82\x41\x02\x01f\0");
}

#[tokio::test]
async fn an_unknown_label_is_answered_with_the_known_ones() {
    let client =
        connect(Server::new(services()), builder(Transport::Framed, Protocol::Binary)).session().await.unwrap();
    for (name, message) in [
        ("C:f", r#"'C:f' names none of the multiplexed services ["A", "B"]"#),
        ("f", r#"'f' names none of the multiplexed services ["A", "B"]"#),
        ("A:g", "Invalid method name: 'A:g'"),
    ] {
        let error = client.call(name, text(Protocol::Binary, "")).await.unwrap_err();
        assert!(matches!(&error, ClientError::UnknownMethod(exception) if exception.message == message), "{error}");
    }
}

#[test]
fn settings_and_stats_use_labelled_names() {
    assert_eq!(services().methods()[5..7], ["B:f", "B:slow"]);
}

#[test]
#[should_panic(expected = "put RequireSasl around Multiplexed")]
fn sasl_is_not_lost_by_nesting_it() {
    let _ = services().service("C", RequireSasl::plain(Mirror(""), |_, _| false));
}
