use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::iter;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tideweir::client::{self, Error, ErrorKind};
use tideweir_thrift::{ClientCodec, Reply};
use tokio::task::yield_now;
use tokio::time::sleep;

use super::idle::Alarm;
use super::run::Run;
use super::{Load, Target};

/// How long after a failure to connect the next attempt is made.
const REDIAL_AFTER: Duration = Duration::from_millis(100);
/// A server may close each connection after one reply, so a call can be left unsent by several in a row.
const MOST_MOVES: u8 = 64;
/// A call that has waited less than this to be sent keeps its whole timeout, which saves working out the rest.
const BRIEF_WAIT: Duration = Duration::from_millis(1);
/// So many calls take long enough to prepare that a server falls asleep between two connections' writes.
const LARGE_BATCH: usize = 8;

type Pipeline = client::Pipeline<ClientCodec, Ticket>;

/// One connection, replaced when it closes, and the calls that wait to be sent on it.
pub struct Lane {
    pipeline: RefCell<Option<Pipeline>>,
    waiting: RefCell<VecDeque<Ticket>>,
    /// Calls that wait here or are in flight.
    unfinished: Cell<usize>,
    reconnects: Cell<u64>,
    alarm: Alarm,
}

/// A call that has fallen due.
#[derive(Clone, Copy)]
struct Ticket {
    number: u64,
    due: Instant,
    /// How many connections have closed without sending it.
    moves: u8,
}

impl Lane {
    pub async fn open(target: &Target) -> Result<Self, Error> {
        let pipeline = RefCell::new(Some(target.connector.pipeline(&target.endpoint).await?));
        let (waiting, unfinished, reconnects, alarm) = Default::default();
        Ok(Self { pipeline, waiting, unfinished, reconnects, alarm })
    }

    /// Gives the lane a call of an open loop.
    pub fn push(&self, number: u64, due: Instant) {
        self.waiting.borrow_mut().push_back(self.admit(number, due));
        self.alarm.ring();
    }

    /// Makes the calls of a run, until its task is stopped.
    pub async fn work(run: Rc<Run>, index: usize) {
        let lane = &run.lanes[index];
        let mut failure: Option<(Instant, Error)> = None;
        loop {
            poll_fn(|cx| lane.poll_calls(cx, &run)).await;
            if let Some(retiring) = lane.pipeline.take().filter(|pipeline| pipeline.awaited() > 0) {
                run.spawn(Self::drain(run.clone(), index, retiring));
            }
            while !lane.line_up(&run, Instant::now()) {
                lane.alarm.rung().await;
            }
            if failure.as_ref().is_none_or(|(at, _)| at.elapsed() >= REDIAL_AFTER) {
                let opened = run.target.connector.pipeline(&run.target.endpoint).await;
                failure = opened.as_ref().err().map(|error| (Instant::now(), error.clone()));
                lane.reconnects.update(|count| count + u64::from(opened.is_ok()));
                lane.pipeline.replace(opened.ok());
            }
            if let Some((_, error)) = &failure {
                for ticket in lane.waiting.take() {
                    lane.fail(&run, ticket, error.clone(), Instant::now());
                }
                match run.job.load {
                    Load::Closed { .. } => sleep(REDIAL_AFTER).await,
                    Load::Open { .. } => yield_now().await,
                }
            }
        }
    }

    /// Counts the calls whose time ran out before they could be sent.
    pub fn expire(&self, run: &Run, now: Instant) {
        let timeout = run.target.timeout;
        while self.waiting.borrow_mut().pop_front_if(|ticket| now - ticket.due >= timeout).is_some() {
            self.unfinished.update(|count| count - 1);
            run.ledger.count_timeout(timeout);
            self.alarm.ring();
        }
    }

    /// Forgets a run that has ended, and returns how often it reconnected.
    ///
    /// A connection that may still owe replies is closed, since the next run's calls would queue behind them.
    pub fn reset(&self, had_timeouts: bool) -> u64 {
        self.pipeline.borrow_mut().take_if(|pipeline| had_timeouts || pipeline.awaited() > 0);
        self.waiting.take();
        self.unfinished.set(0);
        self.reconnects.take()
    }

    /// Sends and receives until the connection takes no more calls.
    fn poll_calls(&self, cx: &mut Context<'_>, run: &Run) -> Poll<()> {
        let Some(pipeline) = &mut *self.pipeline.borrow_mut() else { return Poll::Ready(()) };
        self.alarm.set(cx.waker());
        let mut now = None;
        loop {
            if !self.waiting.borrow().is_empty() || self.has_free_caller(run) {
                let before = pipeline.awaited();
                self.send(run, pipeline, now.unwrap_or_else(Instant::now));
                if pipeline.awaited() >= before + LARGE_BATCH {
                    // Writing once the other lanes have prepared theirs wakes it once for all.
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
            // The clock is read once for all the replies that come together, and the next calls start from then.
            now = None;
            let turn = pipeline.poll_turn(cx, |ticket, outcome| {
                self.finish(run, ticket, outcome, *now.get_or_insert_with(Instant::now))
            });
            if ready!(turn).is_err() || pipeline.is_closed() {
                return Poll::Ready(());
            }
        }
    }

    /// Takes the replies that a connection still owes after it has been replaced.
    async fn drain(run: Rc<Run>, index: usize, mut pipeline: Pipeline) {
        let lane = &run.lanes[index];
        while pipeline.turn(|ticket, outcome| lane.finish(&run, ticket, outcome, Instant::now())).await.is_ok() {
            lane.alarm.ring();
        }
    }

    #[inline]
    fn send(&self, run: &Run, pipeline: &mut Pipeline, now: Instant) {
        let workload = &*run.target.workload;
        while let Some(ticket) = self.next_call(run, now) {
            let waited = if ticket.due == now { Duration::ZERO } else { now - ticket.due };
            let shortened;
            let options = if waited < BRIEF_WAIT {
                &workload.options
            } else {
                shortened = workload.options.clone().timeout(run.target.timeout.saturating_sub(waited));
                &shortened
            };
            let mut built = None;
            let call = workload.call(ticket.number, &mut built);
            let started = if workload.oneway {
                pipeline.send(call, options, ticket)
            } else {
                pipeline.call(call, options, ticket)
            };
            if let Err(error) = started {
                if !pipeline.has_room() {
                    self.waiting.borrow_mut().push_front(ticket);
                    self.line_up(run, now);
                    return;
                }
                // The rest wait for the next turn, since a loop of calls that fail at once would never end.
                return self.fail(run, ticket, error, now);
            }
        }
    }

    #[inline]
    fn next_call(&self, run: &Run, now: Instant) -> Option<Ticket> {
        let waiting = self.waiting.borrow_mut().pop_front();
        waiting.or_else(|| self.next_in_closed_loop(run, now))
    }

    /// Starts a call for each that has ended, for when they cannot be sent yet. Returns whether any call waits.
    fn line_up(&self, run: &Run, now: Instant) -> bool {
        let mut waiting = self.waiting.borrow_mut();
        waiting.extend(iter::from_fn(|| self.next_in_closed_loop(run, now)));
        !waiting.is_empty()
    }

    #[inline]
    fn next_in_closed_loop(&self, run: &Run, now: Instant) -> Option<Ticket> {
        let number = self.has_free_caller(run).then(|| run.next_in_closed_loop(now))??;
        Some(self.admit(number, now))
    }

    #[inline]
    fn has_free_caller(&self, run: &Run) -> bool {
        matches!(run.job.load, Load::Closed { depth, .. } if self.unfinished.get() < depth)
    }

    #[inline]
    fn admit(&self, number: u64, due: Instant) -> Ticket {
        self.unfinished.update(|count| count + 1);
        Ticket { number, due, moves: 0 }
    }

    #[inline(always)]
    fn finish(&self, run: &Run, ticket: Ticket, outcome: Result<Option<Reply>, Error>, now: Instant) {
        match outcome {
            Ok(ref reply) => {
                self.unfinished.update(|count| count - 1);
                run.ledger.count_reply(reply.as_ref(), &run.target.workload, ticket.due, now);
            }
            Err(error) => self.fail(run, ticket, error, now),
        }
    }

    #[cold]
    fn fail(&self, run: &Run, ticket: Ticket, error: Error, now: Instant) {
        self.alarm.ring();
        // Only a call that the server cannot have run moves to a new connection.
        let is_closed = matches!(error.kind(), ErrorKind::ConnectionLost | ErrorKind::Protocol);
        if is_closed && !error.may_have_run() && ticket.moves < MOST_MOVES {
            let mut waiting = self.waiting.borrow_mut();
            let place = waiting.partition_point(|other| other.number < ticket.number);
            return waiting.insert(place, Ticket { moves: ticket.moves + 1, ..ticket });
        }
        self.unfinished.update(|count| count - 1);
        run.ledger.count_error(&error.into(), now - ticket.due);
    }
}
