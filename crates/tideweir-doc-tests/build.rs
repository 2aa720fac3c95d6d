//! Makes a doctest of each Rust sample in docs/.
//!
//! A sample with a `main` is a whole program. Any other is a fragment, which is compiled as the body of an async
//! function that sees this crate's items, a `service` and a `cx`.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

const BEFORE_FRAGMENT: &str = "\
use tideweir_doc_tests::*;
async fn fragment(service: CalculatorService<Math>, cx: &Context) -> Result<(), Box<dyn std::error::Error>> { {";
const AFTER_FRAGMENT: &str = "} Ok(()) }";

fn main() -> Result<(), Box<dyn Error>> {
    let idl = tideweir_build::Builder::new().file("samples.thrift").file("../../examples/calculator/calculator.thrift");
    idl.default_methods(true).compile()?;

    println!("cargo::rerun-if-changed=../../docs");
    let mut tests = String::new();
    for entry in fs::read_dir("../../docs")? {
        let name = entry?.file_name();
        let Some(page) = name.to_str().and_then(|name| name.strip_suffix(".md")) else { continue };
        let text = fs::read_to_string(format!("../../docs/{page}.md"))?;
        for (number, sample) in (1..).zip(text.split("\n```rust").skip(1)) {
            let test = doctest(sample).ok_or_else(|| format!("sample {number} of {page}.md has no end"))?;
            tests += &format!("#[doc = {test:?}]\nmod {}_{number} {{}}\n", page.replace('-', "_"));
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("pages.rs"), tests)?)
}

/// The test for the sample whose opening fence `text` continues.
fn doctest(text: &str) -> Option<String> {
    let (attributes, code) = text.split_once("\n```")?.0.split_once('\n')?;
    Some(match code.contains("fn main(") {
        true => format!("```rust{attributes}\n{code}\n```"),
        false => format!("```rust{attributes}\n{BEFORE_FRAGMENT}\n{code}\n{AFTER_FRAGMENT}\n```"),
    })
}
