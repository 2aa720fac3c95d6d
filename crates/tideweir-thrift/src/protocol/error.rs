use std::fmt;

use super::Type;

/// How many enclosing fields an error names.
const MAX_PATH: usize = 8;

/// Why bytes could not be read as a value, and in which field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecodeError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: DecodeErrorKind,
    /// Struct names and field ids, the innermost first.
    path: Vec<(String, i16)>,
}

/// What is wrong with the bytes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum DecodeErrorKind {
    #[error("the data ends in the middle of a value")]
    Truncated,
    #[error("{0} bytes follow the value")]
    TrailingBytes(usize),
    #[error("a length of {0} is negative")]
    NegativeLength(i32),
    #[error("a length of {length} cannot fit in the {left} bytes that are left")]
    TooLong { length: usize, left: usize },
    #[error("{0} is not the id of a type")]
    UnknownType(u8),
    #[error("a container holds {found} where the IDL says {expected}")]
    WrongElementType { expected: Type, found: Type },
    #[error("an integer is too large for its type")]
    IntegerOverflow,
    #[error("a string is not valid UTF-8")]
    InvalidUtf8,
    #[error("values are nested deeper than the limit of {limit}")]
    TooDeep { limit: usize },
    #[error("the decoded value needs at least {size} bytes of memory, and the limit is {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error("the required field {0} is missing")]
    MissingField(String),
    #[error("the union {0} has more than one member set")]
    SeveralMembers(String),
    #[error("invalid JSON: expected {0}")]
    InvalidJson(&'static str),
}

impl DecodeError {
    /// What is wrong.
    pub fn kind(&self) -> &DecodeErrorKind {
        &self.0.kind
    }

    /// Notes that the error lies within field `id` of the struct `name`.
    #[cold]
    pub fn within(mut self, name: &str, id: i16) -> Self {
        if self.0.path.len() < MAX_PATH {
            self.0.path.push((name.to_owned(), id));
        }
        self
    }
}

impl From<DecodeErrorKind> for DecodeError {
    #[cold]
    #[inline(never)]
    fn from(kind: DecodeErrorKind) -> Self {
        Self(Box::new(Details { kind, path: Vec::new() }))
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.kind)?;
        self.0.path.iter().try_for_each(|(name, id)| write!(f, ", in field {id} of {name}"))
    }
}

impl std::error::Error for DecodeError {}
