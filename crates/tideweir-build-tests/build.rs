//! Generates the code that the tests use.

use tideweir_build::{Builder, Error};

fn main() -> Result<(), Error> {
    Builder::new()
        .file("idl/shop.thrift")
        .file("idl/names.thrift")
        .file("idl/empty.thrift")
        .idempotent("Shop.look*")
        .hide_warnings(true)
        .compile()?;
    Builder::new()
        .name("options")
        .file("idl/shop.thrift")
        .file("idl/names.thrift")
        .serde(true)
        .keep_unknown_fields(true)
        .string_as_bytes(true)
        .default_methods(true)
        .service("Wide")
        .service("Service")
        .hide_warnings(true)
        .compile()
}
