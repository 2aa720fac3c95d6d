//! The generator as a library.

use std::env;
use std::process::Command;

use tideweir_build::{Builder, Error};
use tideweir_idl::Schema;

const SERVICES: &str = "service Base { void get() } service Chosen extends Base { void put() } service Other {}";

fn code(builder: Builder, idl: &str) -> Result<String, Error> {
    Ok(builder.generate(&Schema::parse(idl).unwrap())?.modules().map(|(_, code)| code).collect())
}

#[test]
fn only_the_named_services_and_their_bases_are_generated() {
    let code = code(Builder::new().service("Chosen"), SERVICES).unwrap();
    assert!(code.contains("pub trait Base") && code.contains("pub trait Chosen") && !code.contains("Other"));
}

#[test]
fn methods_are_marked_idempotent_by_name() {
    let marks = |pattern| code(Builder::new().idempotent(pattern), SERVICES).unwrap().matches(".idempotent()").count();
    assert_eq!([marks("put"), marks("get"), marks("Chosen.g*"), marks("*")], [1, 2, 1, 3]);
}

#[test]
fn a_misspelt_name_is_an_error() {
    let error = |builder| code(builder, SERVICES).unwrap_err().to_string();
    assert_eq!(error(Builder::new().service("Chosn")), "the IDL has no service `Chosn`; did you mean `Chosen`?");
    assert!(error(Builder::new().idempotent("Other.get")).starts_with("the IDL has no method `Other.get`"));
}

#[test]
fn comments_become_neither_doctests_nor_html() {
    let code = code(Builder::new(), "/**\n * A <b>`list<i8>`.\n *\n *     code();\n */\nstruct A {}").unwrap();
    assert!(code.contains("/// A &lt;b>`list<i8>`.\n///\n/// ```text\n///     code();\n/// ```\n"), "{code}");
}

/// The test runs itself as the build script.
#[test]
fn a_change_to_an_included_file_reruns_the_build_script() {
    if env::var_os("AS_BUILD_SCRIPT").is_some() {
        return tideweir_build::compile("idl/shop.thrift").unwrap();
    }
    let mut script = Command::new(env::current_exe().unwrap());
    script.args(["reruns_the_build_script", "--nocapture"]).env("AS_BUILD_SCRIPT", "1");
    let printed =
        String::from_utf8(script.env("OUT_DIR", env!("CARGO_TARGET_TMPDIR")).output().unwrap().stdout).unwrap();
    assert!(
        printed.lines().any(|line| line.contains("cargo::rerun-if-changed=") && line.ends_with("old/values.thrift"))
    );
}
