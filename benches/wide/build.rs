//! Generates `shop.thrift` with each library's own generator. Apache's needs its `thrift` command.

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const IDL: &str = "shop.thrift";

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    tideweir_build::compile(IDL)?;
    volo_build::Builder::thrift().add_service(IDL).filename("with_volo.rs".into()).write()?;

    for language in ["rs", "cpp:no_skeleton,moveable_types"] {
        let apache = Command::new("thrift").args(["--gen", language, "-out"]).arg(&out).arg(IDL).status();
        if !apache.is_ok_and(|status| status.success()) {
            return Err("Apache's `thrift` command failed or is missing: install Debian's thrift-compiler".into());
        }
    }
    // An included file may have no inner attributes.
    let code = fs::read_to_string(out.join("shop.rs"))?;
    let code: Vec<_> = code.lines().filter(|line| !line.starts_with("#![")).collect();
    Ok(fs::write(out.join("with_apache.rs"), code.join("\n"))?)
}
