//! Values and calls from a schema loaded at run time.

use tideweir_thrift::dynamic::{Error, Method, Schema};
use tideweir_thrift::protocol::Limits;
use tideweir_thrift::{Bytes, Protocol};

const IDL: &str = "
enum Color { RED = 1, GREEN }
struct Item { 1: required i64 id, 2: double price }
struct Node { 1: list<Node> children, 2: optional Node parent }
struct Endless { 1: Endless again = {} }
union Choice { 1: i32 number, 2: string text }
exception Refused { 1: string reason }
typedef list<Item> Items
service Base { void ping() throws (1: Refused refused) }
service Shop extends Base {
  void take(
    1: bool flag, 2: i8 tiny, 3: i16 small, 4: i32 medium, 5: i64 large, 6: list<double> reals, 7: string text,
    8: binary data, 9: uuid id, 10: set<Color> colors, 11: Items items, 12: Choice choice, 13: Node node,
    14: map<i64, string> byNumber, 15: map<Item, bool> byItem, 16: map<string, i32> byName,
    17: map<bool, map<double, map<Color, map<binary, i8>>>> byOthers)
  i32 f(1: i32 a, 2: i32 b = 7) throws (3: Refused refused)
  void grow(1: Endless endless)
}
service Other { i32 f() }";

fn method(path: &str) -> Method {
    Method::find(Schema::parse(IDL).unwrap(), path).unwrap()
}

fn through(protocol: Protocol, json: &str) -> Result<String, Error> {
    let take = method("take");
    let value = take.arguments().decode(protocol, &take.encode_json(protocol, json.as_bytes())?)?;
    Ok(take.arguments().json(&value).to_string())
}

#[test]
fn what_is_printed_is_accepted() {
    for json in [
        r#"{"flag":true,"tiny":-128,"small":300,"medium":-1,"large":9007199254740993}"#,
        r#"{"reals":[0.1,-0.0,2.2250738585072014e-308,"NaN","Infinity","-Infinity"]}"#,
        r#"{"text":"é\n\u001b\u007f\u009b\u202e","data":"/wA=","id":"00112233-4455-6677-8899-aabbccddeeff"}"#,
        r#"{"colors":["GREEN",99],"items":[{"id":1}],"choice":{"text":""},"node":{"children":[{}]}}"#,
        r#"{"byNumber":{"-9223372036854775808":"x"},"byItem":[[{"id":1},true]],"byName":{}}"#,
        r#"{"byNumber":[[1,"x"],[1,"y"]],"byOthers":{"true":[["NaN",{}],["NaN",{}]]}}"#,
        r#"{"byOthers":{"true":{"1.5":{"RED":{"aGk=":1},"7":{}},"NaN":{}}}}"#,
    ] {
        for protocol in [Protocol::Binary, Protocol::Compact, Protocol::Json] {
            assert_eq!(through(protocol, json).unwrap(), json, "{protocol}");
        }
    }
    let raw = r#"{"text":{"base64":"/w=="},"byName":[[{"base64":"/w=="},1]]}"#;
    assert_eq!(through(Protocol::Binary, raw).unwrap(), raw);
}

#[test]
fn other_spellings_mean_the_same() {
    let json = "\u{feff}{\"large\": \"12\",\r\n\"medium\": 1e3, \"text\": null, \"data\": \"aGk\", \"colors\": [1], \"byNumber\": [[1, \"x\"]]}\r\n";
    let expected = r#"{"medium":1000,"large":12,"data":"aGk=","colors":["RED"],"byNumber":{"1":"x"}}"#;
    assert_eq!(through(Protocol::Compact, json).unwrap(), expected);
}

#[test]
fn a_wrong_value_names_its_path() {
    for (json, expected) in [
        (r#"{"items":[{"id":1},{"id":2,"price":"free"}]}"#, r#"items[1].price: expected a double, found "free""#),
        (r#"{"items":[{"id":1,"prise":1}]}"#, r#"items[0]: `Item` has no field "prise"; did you mean `price`?"#),
        (r#"{"items":[{}]}"#, "items[0].id: this required field is missing"),
        (r#"{"colors":["red"]}"#, r#"colors[0]: `Color` has no variant "red"; did you mean `RED`?"#),
        (r#"{"tiny":128}"#, "tiny: 128 does not fit an i8"),
        (r#"{"large":9223372036854775808}"#, "large: 9223372036854775808 does not fit an i64"),
        (r#"{"large":9007199254740993.0}"#, "large: expected an i64, found a number that is too large"),
        (r#"{"medium":1.5}"#, "medium: expected an i32, found 1.5"),
        (r#"{"data":"hi there"}"#, "data: expected binary as a base64 string"),
        (r#"{"choice":{"number":1,"text":""}}"#, "choice: `Choice` is a union, but 2 members are set"),
        (r#"{"byName":{"\u001b":null}}"#, r#"byName["\u{1b}"]: expected an i32, found null"#),
        (r#"{"byName":{"a":1,"a":2}}"#, r#"byName["a"]: this key is given twice"#),
        (r#"{"byItem":[[{"id":1}]]}"#, "byItem[0]: expected a [key, value] pair"),
        (r#"{"byItem":[3]}"#, "byItem[0]: expected a [key, value] pair"),
        (r#"{"flag":true,"flag":false}"#, "flag: this field is given twice"),
        ("[1]", r#"expected an object such as {"flag": ..."#),
        (r#"{"reals":[NaN]}"#, "invalid JSON: expected value at column 11; NaN and Infinity go in quotes"),
        ("{} {}", "invalid JSON: trailing characters at column 4"),
    ] {
        let error = through(Protocol::Binary, json).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn arguments_have_apaches_bytes_and_the_idls_defaults() {
    let f = method("Shop.f");
    assert_eq!(
        f.encode_json(Protocol::Binary, br#"{"a":5}"#).unwrap(),
        b"\x08\0\x01\0\0\0\x05\x08\0\x02\0\0\0\x07\0"[..]
    );
    assert_eq!(f.encode_json(Protocol::Compact, br#"{"b":1,"a":5}"#).unwrap(), b"\x15\x0a\x15\x02\0"[..]);
}

#[test]
fn replies() {
    let reply = |path: &str, body: &'static [u8]| match method(path).decode_reply(Protocol::Compact, &body.into()) {
        Ok(outcome) => format!("{:?} {:?}", outcome.exception(), outcome.json().map(|json| json.to_string())),
        Err(error) => error.to_string(),
    };
    assert_eq!(reply("Shop.f", b"\x05\0\x06\0"), r#"None Some("3")"#);
    assert_eq!(reply("Shop.f", b"\x3c\x95\x02\0\0"), r#"Some("Refused") Some("{}")"#);
    assert_eq!(reply("ping", b"\0"), "None None");
    assert_eq!(reply("ping", b"\x1c\0\0"), r#"Some("Refused") Some("{}")"#);
    assert!(reply("ping", b"\x2c\0\0").contains("does not declare"));
    assert!(reply("Shop.f", b"\0").contains("no result"));
    assert!(reply("Shop.f", b"\x08\0\0\0").contains("of type string"));
}

#[test]
fn methods_are_found_or_suggested() {
    let error = |path| Method::find(Schema::parse(IDL).unwrap(), path).unwrap_err().to_string();
    assert_eq!(method("input.Shop.ping").service().name, "Base");
    assert!(error("f").contains("`Shop.f` or `Other.f`"));
    assert!(error("Shop.pnig").contains("did you mean `ping`?"));
    assert!(error("Shpo.f").contains("did you mean `Shop`?"));
}

#[test]
fn a_template_can_be_sent_as_it_is() {
    let take = method("take");
    let template = take.arguments().json(&take.arguments().template()).to_string();
    assert!(template.contains(r#""items":[{"id":0,"price":0.0}],"choice":{"number":0},"node":{"children":[]}"#));
    assert_eq!(through(Protocol::Binary, &template).unwrap(), template);
}

#[test]
fn a_required_field_that_a_default_leaves_out_is_zero() {
    let idl = "struct P { 1: required i8 x, 2: required i8 y } service S { void f(1: list<P> a = [{'x': 1}], 2: P b) }";
    let f = Method::find(Schema::parse(idl).unwrap(), "f").unwrap();
    assert_eq!(f.encode_json(Protocol::Compact, b"{}").unwrap(), b"\x19\x1c\x13\x01\x13\0\0\0"[..]);
    assert_eq!(f.encode_json(Protocol::Compact, br#"{"b":{"x":1}}"#).unwrap_err().path(), "b.y");
    let template = f.arguments().json(&f.arguments().template()).to_string();
    assert_eq!(template, r#"{"a":[{"x":1,"y":0}],"b":{"x":0,"y":0}}"#);
}

#[test]
fn depth_and_memory_are_limited() {
    let nested = |depth| format!(r#"{{"node":{}{{}}{}}}"#, r#"{"children":["#.repeat(depth), "]}".repeat(depth));
    assert_eq!(through(Protocol::Compact, &nested(62)).unwrap(), nested(62));
    assert!(through(Protocol::Compact, &nested(100_000)).unwrap_err().to_string().ends_with("limit of 128"));
    assert!(method("grow").encode_json(Protocol::Binary, br#"{"endless":{}}"#).is_err());

    let take = method("take").limits(Limits { depth: 64, memory: 10_000 });
    let decode =
        |bytes: Vec<u8>| take.arguments().decode(Protocol::Compact, &Bytes::from(bytes)).unwrap_err().to_string();
    assert!(decode([vec![0xdc], vec![0x2c; 100_000]].concat()).contains("limit of 64"));
    assert!(decode([vec![0xdc, 0x19, 0xfc, 0xff, 0x7f], vec![0; 20_000]].concat()).contains("bytes of memory"));
}
