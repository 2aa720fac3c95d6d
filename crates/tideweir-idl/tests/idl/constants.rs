use tideweir_idl::{Schema, Value};

use crate::{parse, refused};

const TYPES: &str =
    "enum E { A = 1, B } typedef E T struct S { 1: required i32 x, 2: S next } union U { 1: i8 a, 2: i8 b }
const i32 SEVEN = 7 const list<i32> SEVENS = [SEVEN]\n";

fn value(ty: &str, text: &str) -> Value {
    parse(format!("{TYPES}const {ty} X = {text}")).constants().last().unwrap().1.value.clone()
}

#[test]
fn literals() {
    for (text, number) in [("010", 10), ("+1", 1), ("-0x1e", -30), ("true", 1), ("-9223372036854775808", i64::MIN)] {
        assert_eq!(value("i64", text), Value::Int(number));
    }
    for (text, number) in [("1e3", 1000.0), (".5", 0.5), ("-1E-2", -0.01), ("-.5e+1", -5.0), ("3", 3.0)] {
        assert_eq!(value("double", text), Value::Double(number));
    }
    assert_eq!(value("string", r#"'a\t\'"\\é'"#), Value::String("a\t'\"\\é".into()));
    assert_eq!(value("binary", "'hi'"), Value::Binary(b"hi".into()));
    assert_eq!(value("bool", "2"), Value::Bool(true));
    assert_eq!(value("i8", "300"), Value::Int(44));
    assert_eq!(value("uuid", "'{00000000-0000-0000-0000-0000000000fF}'"), Value::Uuid(255u128.to_be_bytes()));
}

#[test]
fn names_take_the_type_of_their_use() {
    for text in ["E.B", "T.B", "2"] {
        assert_eq!(value("T", text), Value::Enum(2));
    }
    assert_eq!(value("i16", "E.B"), Value::Int(2));
    assert_eq!(value("set<double>", "SEVENS"), Value::List(vec![Value::Double(7.0)]));
}

#[test]
fn containers_and_structs() {
    assert_eq!(value("list<i32>", "{}"), Value::List(vec![]));
    assert_eq!(value("map<i32, i32>", "[]"), Value::Map(vec![]));
    assert_eq!(value("map<E, bool>", "{E.A: 0;}"), Value::Map(vec![(Value::Enum(1), Value::Bool(false))]));
    assert_eq!(
        value("S", "{'next': {} 'x': SEVEN}"),
        Value::Struct(vec![(0, Value::Int(7)), (1, Value::Struct(vec![]))])
    );
}

#[test]
fn wrong_values() {
    for (constant, expected) in [
        ("i32 X = 'a'", "expected `i32`, found a string"),
        ("i32 X = 1.5", "found a double"),
        ("string X = SEVEN", "expected `string`, found an integer"),
        ("i32 X = SEVN", "did you mean `SEVEN`?"),
        ("i32 X = X", "used before it is defined"),
        ("E X = A", "did you mean `E.A`?"),
        ("E X = E.C", "`E` has no variant `C`"),
        ("E X = 3", "no variant of `E` is 3"),
        ("S X = {'nxet': {}}", "did you mean `next`?"),
        ("U X = {'a': 1, 'b': 2}", "only one member"),
        ("uuid X = '12'", "not a uuid"),
        ("i64 X = 0xFFFFFFFFFFFFFFFF", "does not fit an i64"),
        ("i64 X = 0X10", "not a number"),
        ("double X = 1.", "not a number"),
        (r"string X = '\d'", "unknown escape"),
        ("string X = 'a", "does not end"),
    ] {
        refused(format!("{TYPES}const {constant}"), expected);
    }
}

#[test]
fn constants_cannot_expand_without_bound() {
    let chain = |step: &dyn Fn(usize) -> String| (1..100).map(step).collect::<String>();
    let start = format!("struct S {{ 1: S a, 2: S b, 3: binary c }} const S C0 = {{'c': '{}'}}\n", "x".repeat(100_000));
    refused(start.clone() + &chain(&|n| format!("const S C{n} = {{'a': C{0}, 'b': C{0}}}\n", n - 1)), "expand to more");
    let deep = Schema::parse(start + &chain(&|n| format!("const S C{n} = {{'a': C{}}}\n", n - 1)));
    assert!(deep.unwrap_err().to_string().contains("nests more than 64"));
}
