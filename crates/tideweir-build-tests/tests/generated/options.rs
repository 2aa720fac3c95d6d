//! The generator's options.

use serde_json::json;
use tideweir::Server;
use tideweir_build_tests::options::{shop, values, values_2};
use tideweir_build_tests::{shop::WideClient, values as plain};
use tideweir_thrift::{CallError, Context, Error, Protocol};

use crate::encoding::scalars;
use crate::{PROTOCOLS, hex};

#[test]
fn unknown_fields_are_written_out_again() {
    for protocol in PROTOCOLS {
        let mut older: values_2::OlderScalars = protocol.deserialize(&protocol.serialize(&scalars())).unwrap();
        older.medium = 1;
        assert_eq!(protocol.deserialize(&protocol.serialize(&older)), Ok(plain::Scalars { medium: 1, ..scalars() }));
        assert_eq!(serde_json::from_value::<values_2::OlderScalars>(json!(older)).unwrap(), older);
    }
}

#[test]
fn strings_as_bytes_need_not_be_utf8_and_are_text_in_json() {
    let missing: shop::Missing = Protocol::Compact.deserialize(&hex("18 02 61 ff 00")).unwrap();
    assert_eq!(*missing.name, *b"a\xff");
    assert_eq!(Protocol::Json.serialize(&missing), b"{\"1\":{\"str\":\"a\xff\"}}"[..]);
    crate::assert_round_trips(&missing);
}

#[test]
fn serde_uses_the_names_and_defaults_of_the_idl() {
    let read: values::Defaults = serde_json::from_value(json!({"choice": {"number": 1}, "plain": "x"})).unwrap();
    let choice = Some(values::Choice::Number(1));
    assert_eq!(read, values::Defaults { choice, plain: Some("x".into()), ..Default::default() });

    let tree = values::Tree { children: Some(vec![]), ..Default::default() };
    assert_eq!(json!(tree), json!({"children": []}));
    assert!(serde_json::from_value::<values::Point>(json!({"x": 1.0})).is_err(), "y is required");
}

#[tokio::test]
async fn methods_left_out_are_not_implemented() {
    struct Partial;
    impl values_2::Health for Partial {}
    impl shop::Shop for Partial {
        async fn total(&self, _: &Context) -> Result<i32, Error> {
            Ok(-1)
        }
    }
    impl shop::Wide for Partial {
        async fn m16(&self, _: &Context) -> Result<i32, Error> {
            Ok(16)
        }
    }

    let server = Server::new(shop::WideService::new(Partial)).bind("127.0.0.1:0").unwrap();
    let client = WideClient::new(server.address()).unwrap();
    assert_eq!((client.m16().await.unwrap(), client.total().await.unwrap()), (16, -1));
    let error = client.m0().await.unwrap_err();
    assert!(matches!(&error, CallError::UnknownMethod(cause) if cause.message == "m0 is not implemented"), "{error}");
}
