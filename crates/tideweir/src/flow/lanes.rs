//! The arithmetic of a budget: how its bytes are divided between messages of different sizes.

/// The end of the smallest lane.
pub(crate) const SMALL: usize = 16 << 10;
pub(super) const LANES: usize = 4;

/// The lane for this many bytes. The lanes end at 16 KiB, 2 MiB and 16 MiB, and the last has no end.
#[inline]
pub(super) fn lane_of(bytes: usize) -> usize {
    [SMALL, 2 << 20, 16 << 20].iter().filter(|end| bytes > **end).count()
}

/// What one reservation holds.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Share {
    pub(super) bytes: usize,
    pub(super) lane: u8,
    pub(super) source: Source,
    pub(super) content: Content,
}

/// Where a share's bytes come from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Source {
    #[default]
    Budget,
    /// The one place that each lane has outside the budget. Its holder never waits for that lane, so it can finish.
    Spare,
    /// A reply that is ready to leave and fitted nowhere.
    Overflow,
    /// A handler's own heap, which only delays admissions.
    Heap,
}

/// What a share's bytes are used for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Content {
    #[default]
    Call,
    /// A reply that waits behind an unfinished call.
    HeldReply,
    /// A reply that waits only for its peer.
    ReadyReply,
}

/// Who asks for memory. Each may go further into the headroom than the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Admission,
    /// A handler is about to be polled, and may make a reply that is larger than its allowance.
    Poll,
    /// Such a reply has been made.
    Overrun,
}

/// The sums of all shares.
///
/// The two smallest lanes each have a reserve. All lanes share the rest, of which the headroom is kept for overruns.
#[derive(Debug, Default)]
pub(super) struct Lanes {
    reserves: [usize; LANES],
    shared: usize,
    headroom: usize,
    used: [usize; LANES],
    heap: usize,
    total: usize,
    replies: usize,
    spares_taken: [usize; LANES],
    ready_replies: [usize; LANES],
    overflows: usize,
}

impl Lanes {
    pub(super) fn new(capacity: usize, headroom: usize) -> Self {
        let reserves = [capacity / 16, capacity / 8, 0, 0];
        Self { reserves, shared: capacity - reserves[0] - reserves[1], headroom, ..Self::default() }
    }

    pub(super) fn total(&self) -> usize {
        self.total
    }

    /// How many more bytes `lane` can have within the budget.
    pub(super) fn room(&self, lane: usize, purpose: Purpose) -> usize {
        let kept = match purpose {
            Purpose::Admission => self.headroom.saturating_add(self.heap),
            Purpose::Poll => self.headroom / 2,
            Purpose::Overrun => 0,
        };
        let shared = self.shared.saturating_sub(self.shared_used()).saturating_sub(kept);
        shared + self.reserves[lane].saturating_sub(self.used[lane])
    }

    pub(super) fn has_spare(&self, lane: usize) -> bool {
        self.spares_taken[lane] == 0
    }

    pub(super) fn has_ready_reply(&self, lane: usize) -> bool {
        self.ready_replies[lane] > 0
    }

    /// Whether replies that fitted nowhere keep the budget exceeded.
    pub(super) fn is_overflowing(&self) -> bool {
        self.overflows > 0 && self.shared_used() > self.shared
    }

    /// Whether unsent replies hold as much as the headroom, so that few more overruns would fit.
    pub(super) fn is_backed_up(&self) -> bool {
        self.replies > self.headroom
    }

    /// Resizes `share` within the budget if there is room, or else moves it to its lane's spare if `may_take_spare`.
    pub(super) fn resize(&mut self, share: &mut Share, bytes: usize, purpose: Purpose, may_take_spare: bool) -> bool {
        let (old, lane) = (*share, lane_of(bytes));
        self.set(share, Share::default());
        let fits = bytes <= self.room(lane, purpose) || (old.source == Source::Budget && bytes <= old.bytes);
        let new = match old.source {
            _ if fits => Some(Share { bytes, lane: lane as u8, source: Source::Budget, ..old }),
            Source::Spare if lane <= usize::from(old.lane) => Some(Share { bytes, ..old }),
            _ if may_take_spare && self.has_spare(lane) => {
                Some(Share { bytes, lane: lane as u8, source: Source::Spare, ..old })
            }
            _ => None,
        };
        self.set(share, new.unwrap_or(old));
        new.is_some()
    }

    /// Changes `share` whether or not there is room.
    pub(super) fn set(&mut self, share: &mut Share, new: Share) {
        self.count(*share, usize::wrapping_sub);
        self.count(new, usize::wrapping_add);
        *share = new;
    }

    fn count(&mut self, share: Share, apply: fn(usize, usize) -> usize) {
        let Share { bytes: bytes @ 1.., lane, source, content } = share else { return };
        let (lane, change) = (usize::from(lane), |sum: &mut usize, by: usize| *sum = apply(*sum, by));
        change(&mut self.total, bytes);
        match source {
            Source::Budget | Source::Overflow => change(&mut self.used[lane], bytes),
            Source::Spare => change(&mut self.spares_taken[lane], 1),
            Source::Heap => change(&mut self.heap, bytes),
        }
        change(&mut self.overflows, usize::from(source == Source::Overflow));
        change(&mut self.replies, if content == Content::Call { 0 } else { bytes });
        change(&mut self.ready_replies[lane], usize::from(content == Content::ReadyReply));
    }

    fn shared_used(&self) -> usize {
        self.used.iter().zip(self.reserves).map(|(used, reserve)| used.saturating_sub(reserve)).sum()
    }
}
