//! Generates the demo service.

fn main() -> Result<(), tideweir_build::Error> {
    tideweir_build::compile("demo.thrift")
}
