use super::Stream;

/// How much of a large message arrives for each wake-up.
const STEP: usize = 256 << 10;
/// The socket may be owed less than the codec is: TLS holds a record, and an unframed message's length is a guess.
const MARGIN: usize = 64 << 10;

/// Has the kernel gather the bytes of a large message before it wakes the reader.
///
/// A reader that is quicker than its sender would otherwise wake for each segment, which costs a fifth more CPU.
#[derive(Default)]
pub(crate) struct Gathering {
    is_on: bool,
}

impl Gathering {
    /// Says how many more bytes are sure to come. Call it before each wait; zero turns gathering off.
    #[inline]
    pub(crate) fn expect(&mut self, missing: usize, stream: &Stream) {
        let is_wanted = missing >= STEP + MARGIN;
        if is_wanted != self.is_on {
            self.is_on = is_wanted;
            stream.wake_reader_at(if is_wanted { STEP } else { 1 });
        }
    }
}
