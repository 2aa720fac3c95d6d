use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tideweir::client::ErrorKind;
use tideweir_thrift::{ClientError, ExceptionKind, Reply};

use super::idle::Alarm;
use super::tally::Arrivals;
use super::{Job, Load, Tally, Target};
use crate::bench::workload::Workload;
use crate::connect::{explain, failure};

/// One thread's count of a job's calls, while they are being made.
pub struct Ledger {
    /// How many calls it may make in all. Lowering it stops the sending.
    pub quota: Cell<u64>,
    pub sent: Cell<u64>,
    pub finished: Cell<u64>,
    pub tally: RefCell<Tally>,
    /// Why no call can ever be served.
    pub hopeless: Cell<Option<anyhow::Error>>,
    /// Rung when a call finishes.
    pub alarm: Alarm,
    slo: Duration,
    target: Arc<Target>,
}

impl Ledger {
    pub fn new(job: &Job, target: Arc<Target>, quota: u64) -> Self {
        let opens = matches!(job.load, Load::Closed { .. }).then_some(job.start);
        let arrivals = Arrivals::within(job.load.duration(), opens);
        let tally = RefCell::new(Tally { answered: arrivals, served: arrivals, ..Tally::new() });
        let (sent, finished, hopeless, alarm) = Default::default();
        Self { quota: Cell::new(quota), sent, finished, tally, hopeless, alarm, slo: job.slo, target }
    }

    pub fn stop_sending(&self) {
        self.quota.set(self.sent.get());
    }

    /// Counts a call that was answered or, if it is oneway, written.
    #[inline(always)]
    pub fn count_reply(&self, reply: Option<&Reply>, workload: &Workload, due: Instant, now: Instant) {
        let latency = now - due;
        if let Some(exception) = reply.and_then(Reply::exception) {
            return self.count_error(&exception.into(), latency);
        }
        self.finish();
        match reply.and_then(|reply| workload.fault(reply)) {
            None => self.tally.borrow_mut().answer(now, latency, latency <= self.slo),
            Some(fault) => self.tally.borrow_mut().fail(latency, fault),
        }
    }

    #[cold]
    pub fn count_error(&self, error: &ClientError, latency: Duration) {
        self.finish();
        if is_misconfigured(error) && !self.is_proven() {
            self.hopeless.set(Some(failure(error.clone())));
            self.stop_sending();
        }
        let mut tally = self.tally.borrow_mut();
        match error {
            ClientError::Call(error) if error.kind() == ErrorKind::TimedOut => tally.time_out(latency, 1),
            _ if error.is_refused() => tally.refused.record(latency),
            _ => tally.fail(latency, explain(error)),
        }
    }

    pub fn count_timeout(&self, waited: Duration) {
        self.finish();
        self.tally.borrow_mut().time_out(waited, 1);
    }

    /// Tells the other threads, and later runs, if the server has answered.
    pub fn share_proof(&self) {
        let tally = self.tally.borrow();
        self.target.is_proven.fetch_or(tally.answered.count > 0 || !tally.refused.is_empty(), Relaxed);
    }

    fn is_proven(&self) -> bool {
        self.share_proof();
        self.target.is_proven.load(Relaxed)
    }

    #[inline]
    fn finish(&self) {
        self.finished.update(|count| count + 1);
        self.alarm.ring();
    }
}

/// Whether an error is the fault of the flags or the IDL, so that every call will meet it.
fn is_misconfigured(error: &ClientError) -> bool {
    match error {
        ClientError::Call(error) => error.hint().is_some() || error.kind() == ErrorKind::Invalid,
        ClientError::Application(exception) => exception.kind == ExceptionKind::INVALID_PROTOCOL,
        _ => matches!(error, ClientError::UnknownMethod(_)),
    }
}
