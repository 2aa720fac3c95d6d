fn main() -> Result<(), Box<dyn std::error::Error>> {
    let builder = volo_build::Builder::thrift().add_service("../matrix.thrift").ignore_unused(false);
    Ok(builder.filename("generated.rs".into()).write()?)
}
