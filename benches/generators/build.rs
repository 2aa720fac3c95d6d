//! With the arguments `tideweir|volo IDL`, generates types, client and server in `$OUT_DIR`. Cargo gives it none.
//!
//! It is a build script so that each generator is compiled as it is for its users: without optimisation.

use std::env;
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [generator, idl] if generator == "tideweir" => {
            tideweir_build::Builder::new().file(idl).name("generated").compile()?
        }
        [generator, idl] if generator == "volo" => {
            volo_build::Builder::thrift().add_service(idl).filename("generated.rs".into()).write()?
        }
        _ => println!("cargo::rerun-if-changed=build.rs"),
    }
    Ok(())
}
