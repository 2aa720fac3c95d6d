//! Generates the services that the peers share, and the parts of Hive's that are called.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for file in ["../matrix.thrift", "../uuids.thrift", "hive.thrift"] {
        tideweir_build::compile(file)?;
    }
    Ok(())
}
