//! Generates the types that the targets decode.

use tideweir_build::{Builder, Error};

fn main() -> Result<(), Error> {
    let any = Builder::new().hide_warnings(true).file("any.thrift").include_dir("../crates/tideweir-build-tests/idl");
    any.clone().compile()?;
    any.name("keeping").keep_unknown_fields(true).string_as_bytes(true).compile()
}
