//! The task that watches one target.

mod line;
mod verdict;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tideweir::client::{CallOptions, Endpoint};
use tokio::task::yield_now;
use tokio::time::{Instant, Sleep, sleep_until};

use self::line::Line;
use self::verdict::Finding;
pub(crate) use self::verdict::Verdict;
use crate::board::Board;
use crate::names::Host;
use crate::probe::{Check, Fault};
use crate::pulse::first_from;

/// A target that is down gets this much longer to stir, or three intervals if that is less, before its silent
/// connection is replaced. A hung server would otherwise be sent a new connection in every interval.
const PATIENCE: Duration = Duration::from_secs(3);
/// At intervals up to this, a connection that the server has closed is left until its next probe. Closing is costly, so
/// when a whole fleet hangs up, that spreads the work over the interval. A server that drains must not wait longer.
const LONGEST_UNMINDED: Duration = Duration::from_secs(2);
/// How often a single round tries a target that it cannot get a verdict on.
const MOST_TRIES: u32 = 20;

pub(crate) struct Assignment {
    pub(crate) board: Arc<Board>,
    pub(crate) endpoint: Endpoint,
    pub(crate) host: Option<Arc<Host>>,
    pub(crate) verdict: Verdict,
    /// When the first probe starts. The others follow at whole intervals from it.
    pub(crate) due: Instant,
}

pub(crate) fn watch<C: Check>(
    check: Arc<C>,
    options: Arc<CallOptions>,
    Assignment { board, endpoint, host, mut verdict, mut due }: Assignment,
) -> impl Future<Output = ()> + Send {
    let mut line = Line::new(check, options, endpoint, host);
    async move {
        let mut timer = pin!(sleep_until(due));
        let mut tries = 0;
        while !(board.rules.once && (verdict.is_reached() || tries == MOST_TRIES)) {
            poll_fn(|cx| {
                if board.rules.interval > LONGEST_UNMINDED {
                    line.mind(cx);
                }
                timer.as_mut().poll(cx)
            })
            .await;
            let (interval, now) = (board.rules.interval, Instant::now());
            let free_at = if now - due >= interval {
                // Catching up would bunch the whole fleet's probes together, so wait for this one's next turn.
                board.probes.lock().missed += (now - due).div_duration_f64(interval) as u64 + 1;
                verdict.allow_for_absence(&board, board.pulse.lost(now));
                now
            } else {
                probe(&board, &mut line, &mut verdict, timer.as_mut(), due, now).await
            };
            due = first_from(due + interval, interval, free_at);
            set(timer.as_mut(), due);
            tries = tries.wrapping_add(1);
        }
    }
}

/// Makes one probe and records what it finds. Returns the time from which the next may start.
async fn probe<C: Check>(
    board: &Board,
    line: &mut Line<C>,
    verdict: &mut Verdict,
    mut timer: Pin<&mut Sleep>,
    due: Instant,
    started: Instant,
) -> Instant {
    let (rules, lost_before) = (&board.rules, board.pulse.lost(started));
    let is_on_time = started - due <= rules.interval.min(rules.timeout) / 20;
    // Counting from the schedule lets the next probe start on time when this one takes a whole interval.
    let deadline = if is_on_time { due } else { started } + rules.timeout;
    set(timer.as_mut(), deadline);
    // Connecting costs far more than calling, so a monitor that is behind keeps to the connections that it has.
    let may_connect = started - due <= (rules.interval / 10).max(board.pulse.tick * 2);

    let result = {
        let mut attempt = pin!(line.attempt(&board.descriptors, started, may_connect));
        let mut is_overdue = false;
        loop {
            match before(timer.as_mut(), attempt.as_mut()).await {
                Some(Ok(_)) if is_overdue => {
                    break Some(Err(Fault::Remote(format!("too slow: timed out after {:?}", rules.timeout))));
                }
                None if !is_overdue && verdict.is_down() => is_overdue = true,
                result => break result,
            }
            set(timer.as_mut(), deadline + PATIENCE.min(rules.interval * 3));
        }
    };

    let ended = Instant::now();
    let lost = board.pulse.lost(ended);
    let spoiled = lost.saturating_sub(lost_before) > rules.timeout / 5;
    let finding = match result.unwrap_or_else(|| Err(line.time_out(rules.timeout))) {
        Ok(Ok(reason)) => Finding::Passed(reason, ended - started),
        Ok(Err(reason)) => Finding::Failed(reason),
        Err(Fault::Local(reason)) => Finding::Inconclusive(reason),
        Err(_) if spoiled => Finding::Inconclusive("the monitor was late".to_owned()),
        Err(Fault::Lost(reason) | Fault::Remote(reason)) => Finding::Failed(reason),
    };
    finding.count(&mut board.probes.lock(), started - due > rules.interval / 20);
    verdict.weigh(board, finding, lost);
    ended.min(timer.deadline())
}

/// The result of `work`, unless `timer` runs out first.
async fn before<T>(mut timer: Pin<&mut Sleep>, mut work: Pin<&mut impl Future<Output = T>>) -> Option<T> {
    // A reply may have come without the runtime having looked yet, as when the process has just been resumed.
    let mut last_look = pin!(async {
        timer.as_mut().await;
        yield_now().await;
    });
    poll_fn(|cx| match work.as_mut().poll(cx) {
        Poll::Ready(result) => Poll::Ready(Some(result)),
        Poll::Pending => last_look.as_mut().poll(cx).map(|()| None),
    })
    .await
}

/// By default a probe's deadline is the next one's start, so the timer needs setting only once for both.
fn set(timer: Pin<&mut Sleep>, deadline: Instant) {
    if timer.deadline() != deadline {
        timer.reset(deadline);
    }
}
