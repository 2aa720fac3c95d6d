//! `check`, `gen`, `describe` and `completions`.

use crate::command::{file, run};
use crate::shop::IDL;

#[test]
fn check_reports_every_mistake() {
    run(&["check", IDL]).printed(0, "ok: 1 file, 1 service, 2 types, 0 warnings");
    let checked = run(&["check", &file("wrong.thrift", "struct A {\n  1: strnig a\n  1: i32 b\n}")]);
    checked.complained(1, "wrong.thrift:2:6");
    checked.complained(1, "2 errors");
    run(&["check", "absent.thrift"]).complained(1, "cannot read absent.thrift");
    run(&["check"]).complained(2, "FILE");
}

#[test]
fn gen_writes_a_module_for_each_file_even_an_empty_one() {
    let out = concat!(env!("CARGO_TARGET_TMPDIR"), "/generated");
    let generated = run(&["gen", &file("empty.thrift", ""), IDL, "--out", out]);
    generated.printed(0, &format!("{out}/empty.rs\n{out}/shop.rs\n{out}/mod.rs"));
    assert!(std::fs::read_to_string(format!("{out}/shop.rs")).unwrap().contains("pub struct Item"));
    run(&["gen", IDL, "--out", out, "--service", "Shpo"]).complained(2, "did you mean `Shop`?");
}

#[test]
fn describe_goes_from_an_overview_to_details() {
    let overview = run(&["describe", IDL]).stdout;
    assert!(overview.contains("  // Returns `items`.\n  list<Item> echo(1: list<Item> items)\n"), "{overview}");
    assert!(overview.contains("struct Item  // Something for sale.\n"), "{overview}");
    assert!(run(&["describe", IDL, "Item"]).stdout.contains("  // Unique in the shop.\n  1: required i64 id\n"));
    assert!(run(&["describe", IDL, "Shop.buy"]).stdout.ends_with("{\n  \"reason\": \"\"\n}\n"));
    run(&["describe", IDL, "shop.MAX_ITEMS"]).printed(0, "const i32 MAX_ITEMS = 10");
    run(&["describe", IDL, "Itme"]).complained(2, "did you mean `Item`?");
    run(&["describe", IDL, "Shop.bye"]).complained(2, "there is no method");
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(&["completions", shell]).stdout.contains("ttheader"), "{shell}");
    }
}
