use std::borrow::Cow;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::board::{Board, Record};
use crate::{Change, Probes, State, TargetStatus};

/// One inconclusive probe is only a gap in the evidence.
const UNKNOWN_AFTER: u32 = 2;
/// In bytes. A server may answer with a whole stack trace.
const LONGEST_REASON: usize = 400;

/// Turns a target's probes into its state.
pub(crate) struct Verdict {
    record: Record,
    state: State,
    /// How many probes in a row have passed, failed, or proved nothing.
    passes: u32,
    failures: u32,
    doubts: u32,
    /// All the time that the monitor had lost when it last learned something here.
    lost_before: Duration,
}

/// What one probe found.
pub(super) enum Finding {
    Passed(Cow<'static, str>, Duration),
    Failed(String),
    Inconclusive(String),
}

impl Verdict {
    pub(crate) fn new(target: Arc<str>, lost_before: Duration) -> Self {
        static NEW: LazyLock<Arc<str>> = LazyLock::new(|| "too few probes so far".into());
        let (state, since, reason) = (State::Unknown, SystemTime::now(), NEW.clone());
        let status = TargetStatus { target, state, since, reason, latency: None, last_error: None };
        Self { record: Arc::new(Mutex::new(status)), state, passes: 0, failures: 0, doubts: 0, lost_before }
    }

    pub(crate) fn record(&self) -> &Record {
        &self.record
    }

    pub(super) fn is_down(&self) -> bool {
        self.state == State::Down
    }

    pub(super) fn is_reached(&self) -> bool {
        self.state != State::Unknown
    }

    /// `lost` is all the time that the monitor has lost so far.
    pub(super) fn weigh(&mut self, board: &Board, finding: Finding, lost: Duration) {
        self.allow_for_absence(board, lost);
        match finding {
            Finding::Passed(reason, latency) => {
                (self.passes, self.failures, self.doubts) = (self.passes.saturating_add(1), 0, 0);
                self.lost_before = lost;
                self.record.lock().latency = Some(latency);
                self.lean(board, State::Up, self.passes >= board.rules.up_after, &reason);
            }
            Finding::Failed(reason) => {
                (self.passes, self.failures, self.doubts) = (0, self.failures.saturating_add(1), 0);
                self.lost_before = lost;
                let mut record = self.record.lock();
                (record.latency, record.last_error) = (None, Some((SystemTime::now(), shorten(&reason).into())));
                drop(record);
                self.lean(board, State::Down, self.failures >= board.rules.down_after, &reason);
            }
            Finding::Inconclusive(reason) => {
                self.doubts = self.doubts.saturating_add(1);
                if self.doubts >= UNKNOWN_AFTER {
                    self.start_afresh(board, &reason);
                }
            }
        }
    }

    /// Forgets the state if the monitor has been away for too long since it last learned something.
    pub(super) fn allow_for_absence(&mut self, board: &Board, lost: Duration) {
        let absence = lost.saturating_sub(self.lost_before);
        if absence >= board.longest_absence() {
            self.lost_before = lost;
            self.start_afresh(board, &format!("the monitor was late by {:.1}s", absence.as_secs_f64()));
        }
    }

    fn start_afresh(&mut self, board: &Board, reason: &str) {
        (self.passes, self.failures) = (0, 0);
        self.record.lock().latency = None;
        self.lean(board, State::Unknown, true, reason);
    }

    /// Takes evidence for `state`, and moves there if there `is_enough`.
    fn lean(&mut self, board: &Board, state: State, is_enough: bool, reason: &str) {
        if state != self.state && !is_enough {
            return;
        }
        let (mut record, reason) = (self.record.lock(), shorten(reason));
        if *record.reason != *reason {
            record.reason = reason.into();
        }
        if state != self.state {
            (self.state, record.state, record.since) = (state, state, SystemTime::now());
            let (time, target, reason) = (record.since, record.target.clone(), record.reason.clone());
            board.announce(Change { time, target, state, reason });
        }
    }
}

impl Finding {
    pub(super) fn count(&self, probes: &mut Probes, was_late: bool) {
        probes.late += u64::from(was_late);
        match self {
            Self::Passed(_, latency) => {
                probes.passed += 1;
                probes.latency.record(*latency, 1);
            }
            Self::Failed(_) => probes.failed += 1,
            Self::Inconclusive(_) => probes.inconclusive += 1,
        }
    }
}

fn shorten(reason: &str) -> Cow<'_, str> {
    match reason.len() {
        ..=LONGEST_REASON => reason.into(),
        _ => format!("{}...", &reason[..reason.floor_char_boundary(LONGEST_REASON)]).into(),
    }
}
