use std::path::{Path, PathBuf};

use tideweir_idl::{Loader, Schema, Type, Value};

use crate::find;

fn directory(test: &str, files: &[(&str, &str)]) -> PathBuf {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("includes").join(test);
    for (name, text) in files {
        let path = root.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    root
}

fn errors(files: &[(&str, &str)]) -> String {
    files.iter().fold(Loader::new(), |loader, (name, text)| loader.source(*name, text)).load().unwrap_err().to_string()
}

#[test]
fn includes_are_sought_beside_the_file_and_then_in_order() {
    let root = directory(
        "order",
        &[
            ("app/main.thrift", "include 'a.thrift' include 'b.thrift' const list<i32> FOUND = [a.N, b.N]"),
            ("app/a.thrift", "const i32 N = 1"),
            ("first/a.thrift", "const i32 N = 2"),
            ("first/b.thrift", "include '../app/a.thrift' const i32 N = 3"),
            ("second/b.thrift", "const i32 N = 4"),
        ],
    );
    let loader = Loader::new().include_dir(root.join("first")).include_dir(root.join("second"));
    let schema = loader.file(root.join("app/main.thrift")).load().unwrap();
    assert_eq!(schema.constants().last().unwrap().1.value, Value::List(vec![Value::Int(1), Value::Int(3)]));
    assert!(schema.paths().eq(["app/a.thrift", "first/b.thrift", "app/main.thrift"].map(|name| root.join(name))));
}

#[test]
fn text_in_memory_reads_from_the_disk_only_if_it_has_an_include_directory() {
    let root = directory("absolute", &[("a.thrift", "const i32 N = 1")]);
    let text = format!("include {:?} const i32 M = a.N", root.join("a.thrift"));
    assert!(Schema::parse(&text).unwrap_err().to_string().contains("this file was not loaded"));
    assert!(Loader::new().include_dir(root.join("other")).source("main.thrift", text).load().is_ok());
}

#[test]
fn prefixes_may_be_shared_and_hold_dots() {
    let main = "include 'one/common.thrift' include 'two/common.thrift' include 'x.y.thrift' include 'with-dash.thrift'
        struct S { 1: common.A a, 2: common.B b, 3: x.y.E e = x.y.E.V }";
    let root = directory(
        "prefixes",
        &[
            ("main.thrift", main),
            ("one/common.thrift", "struct A {}"),
            ("two/common.thrift", "struct B {}"),
            ("x.y.thrift", "enum E { V = 4 }"),
            ("with-dash.thrift", ""),
        ],
    );
    let schema = Schema::load(root.join("main.thrift")).unwrap();
    let fields = &find(&schema, "S").fields;
    let (Type::Struct(a), Type::Struct(b)) = (&fields[0].ty, &fields[1].ty) else { panic!("two structs") };
    assert_ne!(schema[*a].file, schema[*b].file);
    assert_eq!(fields[2].default, Some(Value::Enum(4)));
}

#[test]
fn a_missing_include_is_an_error_only_if_it_is_used() {
    assert_eq!(Schema::parse("include 'gone.thrift'").unwrap().warnings().warning_count(), 1);
    assert!(errors(&[("a", "include 'gone.thrift' typedef gone.T U")]).contains("this file was not loaded"));
    assert!(Schema::load("no/such.thrift").unwrap_err().to_string().contains("cannot read no/such.thrift"));
}

#[test]
fn mistakes_across_files_are_explained() {
    let base = ("c.thrift", "struct C {}");
    assert!(errors(&[base, ("a", "include 'c.thrift' typedef C T")]).contains("did you mean `c.C`?"));
    assert!(errors(&[("a.thrift", "struct A {} typedef a.A T")]).contains("did you mean `A`?"));
    let indirect = [base, ("b", "include 'c.thrift'"), ("a", "include 'b' typedef c.C T")];
    assert!(errors(&indirect).contains("must be included by this file itself"));
    assert!(errors(&[("a", "include 'b'"), ("b", "include 'a'")]).contains("cycle"));
}
