//! Generates the service that the proxy's simulation calls.

fn main() -> Result<(), tideweir_build::Error> {
    tideweir_build::compile("idl/store.thrift")
}
