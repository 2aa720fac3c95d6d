//! The JSON protocol, in which every value carries its type.
//!
//! It is not quite JSON: a struct or container that is a map's key stands where JSON wants a string. So the
//! structure is handled here, and only strings and numbers are left to a JSON library.

mod reader;
mod writer;

use base64::alphabet;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::Type;

pub use reader::JsonReader;
pub use writer::JsonWriter;

/// Java writes no padding; Go and Python do.
pub(crate) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

const TAGS: [(Type, &str); 12] = [
    (Type::String, "str"),
    (Type::I32, "i32"),
    (Type::I64, "i64"),
    (Type::Struct, "rec"),
    (Type::Bool, "tf"),
    (Type::List, "lst"),
    (Type::Map, "map"),
    (Type::Double, "dbl"),
    (Type::I8, "i8"),
    (Type::I16, "i16"),
    (Type::Set, "set"),
    (Type::Uuid, "uid"),
];

/// What comes next in the innermost array or object.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Place {
    /// Outside any array or object, or at the start of an array.
    #[default]
    First,
    Element,
    FirstKey,
    Key,
    Value,
}

/// Tracks which punctuation is due.
#[derive(Debug, Default)]
struct Nesting {
    place: Place,
    outer: Vec<Place>,
}

impl Nesting {
    /// Moves past one item. Returns the separator that precedes it, and whether it is a key.
    fn advance(&mut self) -> (Option<u8>, bool) {
        let (separator, is_key, next) = match self.place {
            Place::First if self.outer.is_empty() => (None, false, Place::First),
            Place::First => (None, false, Place::Element),
            Place::Element => (Some(b','), false, Place::Element),
            Place::FirstKey => (None, true, Place::Value),
            Place::Key => (Some(b','), true, Place::Value),
            Place::Value => (Some(b':'), false, Place::Key),
        };
        self.place = next;
        (separator, is_key)
    }

    fn open(&mut self, bracket: u8) {
        self.outer.push(self.place);
        self.place = if bracket == b'{' { Place::FirstKey } else { Place::First };
    }

    fn close(&mut self) {
        self.place = self.outer.pop().unwrap_or_default();
    }
}
