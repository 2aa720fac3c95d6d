fn main() {
    volo_build::Builder::thrift()
        .add_service("../../../crates/tideweir-cli/demo.thrift")
        .filename("demo.rs".into())
        .write()
        .expect("demo.thrift compiles");
}
