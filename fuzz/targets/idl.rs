//! The IDL, through to its diagnostics or to generated code.
//!
//! The code must parse as Rust and ignore the kind of line end, and constants must survive JSON.
//!
//! The first byte picks the options. The rest is one file or, around a NUL byte, `values.thrift` and another.
#![no_main]

use libfuzzer_sys::fuzz_target;
use tideweir_build::Builder;
use tideweir_fuzz::thrift::{ANY, VALUES};
use tideweir_fuzz::{assert_printable, sow};
use tideweir_idl::{Diagnostics, Loader, Schema};
use tideweir_thrift::dynamic::Codec;

fuzz_target!(init: sow(seeds()), |data: &[u8]| {
    let [options, text @ ..] = data else { return };
    let option = |bit: u8| options >> bit & 1 == 1;
    let loaded = load(text, option(0));
    let diagnostics = loaded.as_ref().map_or_else(|diagnostics| diagnostics, Schema::warnings);
    assert_eq!(diagnostics.error_count() == 0, loaded.is_ok());
    // Showing dozens takes far longer than finding them.
    if diagnostics.error_count() + diagnostics.warning_count() <= 3 {
        assert_printable(diagnostics);
    }
    let Ok(schema) = loaded else { return };

    for (_, constant) in schema.constants() {
        let codec = Codec::new(&schema, &constant.ty);
        let printed = codec.json(&constant.value).to_string();
        assert_eq!(codec.parse_json(printed.as_bytes()).as_ref(), Ok(&constant.value), "{printed}");
    }

    let builder = Builder::new().serde(option(1)).keep_unknown_fields(option(2)).string_as_bytes(option(3));
    let generate = |schema| builder.clone().default_methods(option(4)).generate(schema).unwrap();
    let generated = generate(&schema);
    for (name, code) in generated.modules() {
        syn::parse_file(code).unwrap_or_else(|error| panic!("the module {name} is not Rust: {error}\n{code}"));
    }
    if option(5) && !text.contains(&b'\r') {
        let crlf = text.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
        let same = load(&crlf, option(0)).expect("line ends do not matter");
        assert!(generate(&same).modules().eq(generated.modules()), "line ends change the code");
    }
});

fn seeds() -> impl Iterator<Item = Vec<u8>> {
    let files = [
        VALUES,
        include_str!("../../crates/tideweir-build-tests/idl/names.thrift"),
        include_str!("../../crates/tideweir-build-tests/idl/shop.thrift"),
        include_str!("../../crates/tideweir-idl/tests/idl/corners.thrift"),
    ];
    let paragraphs = files.into_iter().flat_map(|file| file.split("\n\n")).chain(files).map(str::to_owned);
    paragraphs.chain([format!("{VALUES}\0{ANY}")]).map(|text| [&[0], text.as_bytes()].concat())
}

/// Text in memory can include nothing from the disk.
fn load(text: &[u8], allow_negative_ids: bool) -> Result<Schema, Diagnostics> {
    let files = ["values.thrift", "main.thrift"].into_iter().zip(text.splitn(2, |byte| *byte == 0));
    files
        .fold(Loader::new().allow_negative_ids(allow_negative_ids), |loader, (name, text)| loader.source(name, text))
        .load()
}
