fn main() -> Result<(), tideweir_build::Error> {
    tideweir_build::compile("calculator.thrift")
}
