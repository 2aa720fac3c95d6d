//! Generates `values.thrift` with each library's own generator. Apache's needs its `thrift` command.

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const IDL: &str = "values.thrift";

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    tideweir_build::compile(IDL)?;

    let services = vec![pilota_build::IdlService::from_path(IDL.into())];
    let output = pilota_build::Output::File(out.join("with_pilota.rs"));
    pilota_build::Builder::thrift().ignore_unused(false).compile_with_config(services, output);

    let apache = Command::new("thrift").args(["--gen", "rs", "-out"]).arg(&out).arg(IDL).status();
    if !apache.is_ok_and(|status| status.success()) {
        return Err("Apache's `thrift` command failed or is missing: install Debian's thrift-compiler".into());
    }
    // An included file may have no inner attributes.
    let code = fs::read_to_string(out.join("values.rs"))?;
    let code: Vec<_> = code.lines().filter(|line| !line.starts_with("#![")).collect();
    Ok(fs::write(out.join("with_apache.rs"), code.join("\n"))?)
}
