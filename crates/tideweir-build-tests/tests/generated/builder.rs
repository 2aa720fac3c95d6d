//! The generator as a library.

use std::collections::BTreeSet;
use std::process::{self, Command};
use std::{env, thread};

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

/// `with_timeout` and its like come from a macro in another crate, so the generator has a list of their names.
#[test]
fn no_method_takes_a_name_that_every_client_has() {
    let (_, clients) =
        include_str!("../../../tideweir-thrift/src/stub/macros.rs").split_once("__impl_clients").unwrap();
    let names: BTreeSet<_> = clients.split(" fn ").skip(1).map(|rest| rest.split(['(', '<']).next().unwrap()).collect();
    assert!(names.contains("with_timeout"));
    for name in names {
        let code = code(Builder::new(), &format!("service Clash {{ void {name}() }}")).unwrap();
        assert!(code.contains(&format!("pub async fn {name}_2(")), "{name}");
    }
}

#[test]
fn a_change_to_an_included_file_reruns_the_build_script() {
    let printed = as_build_script(Builder::new().file("idl/shop.thrift"));
    assert!(
        printed.lines().any(|line| line.contains("cargo::rerun-if-changed=") && line.ends_with("old/values.thrift"))
    );
}

#[test]
fn warnings_reach_cargo() {
    let printed = as_build_script(Builder::new().file("idl/values.thrift"));
    assert!(printed.lines().any(|line| line.starts_with("cargo::warning=") && line.contains("fields without ids")));
}

#[test]
fn warnings_can_be_hidden() {
    assert!(!as_build_script(Builder::new().file("idl/values.thrift").hide_warnings(true)).contains("cargo::warning"));
}

#[test]
fn a_name_cannot_be_compiled_twice() {
    let printed = as_build_script(Builder::new().file("idl/names.thrift"));
    assert!(printed.contains("again: `names` is already compiled"), "{printed}");
}

/// What compiling twice prints. The calling test is run again in a process of its own, which does that here.
fn as_build_script(builder: Builder) -> String {
    if env::var_os("AS_BUILD_SCRIPT").is_some() {
        builder.clone().compile().unwrap();
        println!("again: {}", builder.compile().unwrap_err());
        process::exit(0);
    }
    let mut script = Command::new(env::current_exe().unwrap());
    script.args([thread::current().name().unwrap(), "--exact", "--nocapture"]).env("AS_BUILD_SCRIPT", "1");
    let output = script.env("OUT_DIR", env!("CARGO_TARGET_TMPDIR")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}
