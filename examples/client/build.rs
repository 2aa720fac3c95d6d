//! Generates the services that the examples use.

fn main() -> Result<(), tideweir_build::Error> {
    tideweir_build::compile("../../crates/tideweir-cli/demo.thrift")?;
    tideweir_build::compile("gateway/gateway.thrift")
}
