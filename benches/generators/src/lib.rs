//! `benches/run generator` times this package's build script, and compiles what it writes against the dependencies.
