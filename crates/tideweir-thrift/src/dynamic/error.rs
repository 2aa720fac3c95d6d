use std::fmt;

use crate::protocol::{DecodeError, DecodeErrorKind};

/// How many characters of outside text a message repeats.
const MAX_QUOTED: usize = 60;
/// How many steps of a path are shown, counting from the innermost.
const MAX_STEPS: usize = 24;

/// Why a value does not fit its type, and where in it: ``items[3].price: expected a double, found "free"``.
///
/// Its text is safe to print, whatever the value holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    message: String,
    /// The innermost first.
    steps: Vec<String>,
}

impl Error {
    /// The way to the value at fault, such as `items[3].price`. It is empty for the outermost value.
    pub fn path(&self) -> String {
        let path: String = self.0.steps.iter().take(MAX_STEPS).rev().map(String::as_str).collect();
        let cut = if self.0.steps.len() > MAX_STEPS { "..." } else { "" };
        format!("{cut}{}", path.trim_start_matches('.'))
    }

    pub(super) fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), steps: Vec::new() }))
    }

    /// For a name that is not among `known`: suggests the nearest, or lists them if they are few.
    pub(super) fn unknown<'a>(message: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Self {
        let hint = match (tideweir_idl::closest(name, known.clone()), known.clone().count()) {
            (Some(similar), _) => format!("; did you mean `{similar}`?"),
            (None, 0) => "; there are none".into(),
            (None, ..=16) => format!("; expected one of: {}", known.collect::<Vec<_>>().join(", ")),
            (None, _) => String::new(),
        };
        Self::new(format!("{message} {}{hint}", quoted(name)))
    }

    pub(super) fn in_field(self, name: &str) -> Self {
        self.within(format!(".{name}"))
    }

    pub(super) fn at(self, index: impl fmt::Display) -> Self {
        self.within(format!("[{index}]"))
    }

    fn within(mut self, step: String) -> Self {
        self.0.steps.push(step);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.steps.is_empty() {
            write!(f, "{}: ", self.path())?;
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::new(error.to_string())
    }
}

impl From<DecodeErrorKind> for Error {
    fn from(kind: DecodeErrorKind) -> Self {
        Self::new(kind.to_string())
    }
}

/// The start of outside text, in quotes and with escapes.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
