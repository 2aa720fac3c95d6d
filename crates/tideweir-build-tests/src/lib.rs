//! Code generated from the IDL in `idl/`: once with the default options, and once with all the others.

tideweir_thrift::include_thrift!("shop");

/// With serde, unknown fields kept, `string` as bytes, default methods and only some services.
pub mod options {
    tideweir_thrift::include_thrift!("options");
}
