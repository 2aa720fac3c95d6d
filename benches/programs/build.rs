fn main() -> Result<(), tideweir_build::Error> {
    tideweir_build::compile("../../crates/tideweir-cli/demo.thrift")?;
    tideweir_build::compile("../../examples/client/gateway/gateway.thrift")
}
