use tideweir_idl::Schema;

use crate::grammar::CORNERS;
use crate::refused;

#[test]
fn a_mistake_has_a_place_a_caret_and_a_suggestion() {
    let errors = Schema::parse("struct Item {}\nstruct Order {\n  1: list<Itme> items\n}").unwrap_err();
    let expected = "\
error: cannot find type `Itme`
 --> input.thrift:3:11
  |
3 |   1: list<Itme> items
  |           ^^^^
  |
  = help: did you mean `Item`?";
    assert_eq!(errors.to_string(), expected);
}

#[test]
fn one_run_finds_every_mistake_and_nothing_that_follows_from_one() {
    let text = "strcut A { 1: i32 a }
struct B {
  1: int x
  2 string y
  3: A z
  3: i32 w
struct C { 1: B b = {'y': 'text'} }
service S { void f(1: i32 a) throws (1: C c) }";
    let errors = Schema::parse(text).unwrap_err().to_string();
    let lines: Vec<_> = errors.split("error: ").skip(1).map(|error| error.split("thrift:").nth(1).unwrap()).collect();
    assert!(lines.iter().map(|place| &place[..1]).eq(["1", "3", "4", "6", "8"]), "{errors}");
}

#[test]
fn each_rule_names_its_cause() {
    for (text, expected) in [
        ("struct A {};", "no separator may follow"),
        ("struct A {} namespace py a", "must come before all definitions"),
        ("struct A { 1: i32 a\nstruct B {}", "opened here"),
        ("struct A { 1: map<i32 i32> a }", "expected `,`"),
        ("struct A { 1: List<i32> a }", "did you mean `list`?"),
        ("struct A { 1: optinal i32 a }", "did you mean `optional`?"),
        ("struct A { 1: float a }", "did you mean `double`?"),
        ("struct A { 1: i32 a, 2: i32 a }", "field `a` is defined twice"),
        ("struct A { 1: i32 a.b }", "cannot be defined"),
        ("struct A { 1: void a }", "only a method's result"),
        ("struct A {} enum A {}", "`A` is defined twice"),
        ("struct string {}", "built-in type"),
        ("enum E { A, A }", "variant `A` is defined twice"),
        ("enum E { A = 2147483647, B }", "does not fit an i32"),
        ("union U { 1: i32 a = 1, 2: i32 b = 2 }", "only one member"),
        ("typedef list<B> A typedef A B const A X = []", "never ends"),
        ("service S {} typedef S T", "is a service, not a type"),
        ("service S extends S {}", "must be defined before"),
        ("service A { void f() } service B extends A { void f() }", "already inherited from `A`"),
        ("service S { void f(1: i32 a }", "expected `)`"),
        ("exception E {} service S { oneway void f() throws (1: E e) }", "cannot throw"),
        ("/* open", "never ends"),
        ("struct\u{a0}A {}", "U+00A0"),
    ] {
        refused(text, expected);
    }
    refused(b"\xff\xfes\0", "UTF-16");
    refused(b"const string S = 'caf\xe9'", "not UTF-8");
}

#[test]
fn nesting_is_bounded() {
    let many = |text: &str| text.repeat(100_000);
    refused(format!("typedef {}", many("list<")), "nests more than 64");
    refused(format!("const i32 X = {}", many("[")), "nests more than 64");
    refused(format!("struct S {{ {}", many("1: i32 a xsd_attrs {")) + &many("}") + "}", "nests more than 64");
    let doubling: String = (1..40).map(|n| format!("typedef map<T{0}, T{0}> T{n}\n", n - 1)).collect();
    refused(format!("typedef i32 T0 {doubling}"), "more than 10000 parts");
}

#[test]
fn a_file_cannot_drive_the_terminal_or_flood_it() {
    let errors =
        Schema::parse("include '\x1b[2J' typedef Nope /* \x1b]0;\u{9b}\u{202e}\r */ T\n".repeat(500)).unwrap_err();
    let text = errors.to_string();
    assert!(!text.chars().any(|c| c != '\n' && tideweir_idl::drives_terminal(c)));
    assert!(errors.error_count() > 1000 && text.len() < 50_000 && text.ends_with("more"));
}

#[test]
fn a_damaged_file_loads_or_is_explained() {
    let text = CORNERS.as_bytes();
    for position in 0..text.len() {
        let insertion = ["{", "}", "(", "\"", "é", "\\", ".", "<", "\n", "/*", "\t"][position % 11].as_bytes();
        let (before, after) = text.split_at(position);
        for damaged in [before.to_vec(), [before, &after[1..]].concat(), [before, insertion, after].concat()] {
            if let Err(errors) = Schema::parse(damaged) {
                assert!(errors.to_string().contains("error: "));
            }
        }
    }
}
