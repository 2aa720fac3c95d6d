/// Two levels of a quantity: its source is paused when it reaches `high`, and resumed when it has fallen to `low`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Watermarks {
    /// Pause at this level.
    pub high: usize,
    /// Resume at this level.
    pub low: usize,
}

impl Watermarks {
    /// The default for calls in flight on one connection.
    pub(crate) const CALLS: Self = Self::new(1024, 768);
    /// The default for unsent bytes on one connection.
    pub(crate) const UNSENT: Self = Self::new(128 << 10, 64 << 10);

    /// Pause at `high`, resume at `low`.
    pub const fn new(high: usize, low: usize) -> Self {
        Self { high, low }
    }

    /// Says what is contradictory about the setting called `name`.
    pub(crate) fn check(self, name: &str) -> Result<(), String> {
        match self {
            Self { high: 0, .. } => Err(format!("{name}: the high watermark is 0, so nothing could ever pass")),
            Self { high, low } if low > high => {
                Err(format!("{name}: the low watermark ({low}) is above the high watermark ({high})"))
            }
            _ => Ok(()),
        }
    }
}

/// Remembers which watermark a quantity touched last.
#[derive(Debug, Default)]
pub(crate) struct Valve {
    shut: bool,
}

impl Valve {
    /// Takes the current level, and says whether the source may go on.
    #[inline]
    pub(crate) fn is_open(&mut self, level: usize, marks: Watermarks) -> bool {
        self.shut = level >= marks.high || (self.shut && level > marks.low);
        !self.shut
    }
}
