//! Stops a build for an unsupported platform with one message, where the compiler would give dozens.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("CARGO_CFG_UNIX").is_none() {
        println!("cargo::error=tideweir needs Linux or another Unix. On Windows, build it in WSL.");
    }
}
