//! The loader, through its public interface.

mod constants;
mod grammar;
mod includes;
mod mistakes;

use tideweir_idl::{Schema, Struct};

fn parse(text: impl AsRef<[u8]>) -> Schema {
    Schema::parse(text).unwrap()
}

fn find<'a>(schema: &'a Schema, name: &str) -> &'a Struct {
    schema.structs().map(|(_, found)| found).find(|found| found.name == name).unwrap()
}

/// Checks that `text` gets one error, whose text holds `expected`.
#[track_caller]
fn refused(text: impl AsRef<[u8]>, expected: &str) {
    let errors = Schema::parse(text).unwrap_err();
    assert!(errors.to_string().contains(expected), "no {expected:?} in {errors:?}");
    assert_eq!(errors.error_count(), 1, "{errors:?}");
}
