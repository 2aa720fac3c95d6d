use std::fmt::Display;
use std::ops::Range;

use toml::Spanned;

/// What is wrong with the settings, or with a file that they name.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Mistake {
    text: String,
    span: Option<Range<usize>>,
}

impl Mistake {
    /// The bytes of the settings' text that are to blame, if any one place is.
    pub fn span(&self) -> Option<Range<usize>> {
        self.span.clone()
    }

    pub(crate) fn new(span: Option<Range<usize>>, problem: impl Display) -> Self {
        Self { text: problem.to_string(), span }
    }

    pub(crate) fn at<T>(place: &Spanned<T>, problem: impl Display) -> Self {
        Self::new(Some(place.span()), problem)
    }
}
