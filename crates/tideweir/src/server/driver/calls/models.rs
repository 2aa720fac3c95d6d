//! What other threads tell a connection's task, in every interleaving. A lost wake-up shows as a deadlock.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};

use bytes::Bytes;
use loom::future::block_on;
use loom::thread::spawn;
use tokio::time::Instant;

use super::handler::Outcome;
use super::plan::Plan;
use super::slots::{Occupant, Slots};
use crate::codec::{Framed, Headers, Lines};
use crate::flow::{Memory, Place};
use crate::server::driver::host::{Host, host};
use crate::sync::{AtomicBool, model, wait_until};
use crate::{Connection, Context, service};

#[test]
fn results_from_two_workers_both_wake_the_connection() {
    model(|| {
        let (host, mut calls) = (host(Arc::new(service(Lines::server, async |_, line| line))), Slots::new());
        for _ in 0..2 {
            let slot = admit(&mut calls, &host);
            run_on_worker(&mut calls, slot);
        }
        finish(calls, |_, _| unreachable!("no call is woken"));
    });
}

#[test]
fn a_call_that_two_threads_wake_sees_what_both_did() {
    model(|| {
        let (events, mut calls) = (Arc::new(Events::default()), Slots::new());
        let slot = admit(&mut calls, &events.awaited_by_host());
        assert!(calls.handler(slot).start().is_pending());
        for index in 0..2 {
            let events = events.clone();
            spawn(move || events.happen(index));
        }
        finish(calls, |calls, slot| {
            if calls.handler(slot).resume().is_ready() {
                calls.vacate(slot);
            }
        });
    });
}

#[test]
fn a_call_that_is_woken_while_it_is_on_a_worker_is_polled_again() {
    model(|| {
        let (events, mut calls) = (Arc::new(Events::default()), Slots::new());
        let slot = admit(&mut calls, &events.awaited_by_host());
        assert!(calls.handler(slot).start().is_pending());
        events.happen(0);
        spawn(move || events.happen(1));
        finish(calls, run_on_worker);
    });
}

#[test]
fn calls_that_wake_themselves_and_end_at_once_do_not_fill_the_inbox() {
    model(|| {
        let (events, mut calls) = (Arc::new(Events::default()), Slots::new());
        let (host, (_, handler)) = (events.awaited_by_host(), calls.vacancy());
        events.happened.iter().for_each(|it| it.store(true, Relaxed));
        for _ in 0..3 {
            handler.load(&host, Context::detached(), Bytes::new());
            assert!(handler.start().is_ready());
            events.happen(0);
        }
        calls.collect();
        assert_eq!(calls.woken_len(), 1);
    });
}

#[test]
fn pushed_messages_reach_a_connection_within_its_turn_or_wake_it() {
    model(|| {
        let connection = Connection::detached();
        let (pusher, outbox) = (connection.pusher(), connection.open_outbox());
        // The first fills the watermark, so the second has to wait.
        let messages = [Bytes::from(vec![0; 128 << 10]), Bytes::from("last")];
        let (mut sending, mut received) = (Some((pusher, messages.clone())), Vec::new());
        wait_until(|task| {
            connection.set_task(task.clone());
            if let Some((pusher, messages)) = sending.take() {
                spawn(move || messages.map(|message| block_on(pusher.send(message)).unwrap()));
            }
            loop {
                let mut batch = VecDeque::new();
                outbox.attend();
                outbox.take_pushed(&mut batch);
                received.extend(batch);
                if !outbox.leave(None) {
                    return received.len() == 2;
                }
            }
        });
        assert!(received == messages);
    });
}

#[test]
fn a_call_that_streams_from_a_worker_hears_that_its_part_was_taken_or_its_peer_has_gone() {
    model(|| {
        let connection = Connection::detached();
        let outbox = connection.open_outbox();
        let cx = Context::new(connection.clone(), 0, false, None, Headers::new());
        let handler = spawn(move || while block_on(cx.send("part")).is_ok() {});
        outbox.take_part(|_, _| true);
        connection.set_gone();
        handler.join().unwrap();
    });
}

/// Two things that a call waits for. They order no memory, so the call sees them only if its wake-up does.
#[derive(Default)]
struct Events {
    happened: [AtomicBool; 2],
    call: std::sync::OnceLock<Waker>,
}

impl Events {
    fn happen(&self, index: usize) {
        self.happened[index].store(true, Relaxed);
        self.call.get().expect("the call has started").wake_by_ref();
    }

    fn awaited_by_host(self: &Arc<Self>) -> impl Host<Codec = Framed<Lines>> + use<> {
        let events = self.clone();
        host(Arc::new(service(Lines::server, async move |_, line| {
            poll_fn(|cx| {
                events.call.get_or_init(|| cx.waker().clone());
                if events.happened.iter().all(|it| it.load(Relaxed)) { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
            line
        })))
    }
}

fn admit<S: Host<Codec = Framed<Lines>>>(calls: &mut Slots<S>, host: &S) -> u32 {
    let (slot, handler) = calls.vacancy();
    handler.load(host, Context::detached(), Bytes::new());
    calls.occupy(Occupant { tag: (), plan: plan(), charge: None });
    slot
}

fn plan() -> Plan {
    let (arrived, place) = (Instant::now(), Place::Front);
    let (method, deadline, start_by, pool, guess, overhead, allowance, blind, started, barrier, oneway, exempt) =
        Default::default();
    Plan {
        method,
        arrived,
        deadline,
        start_by,
        place,
        pool,
        guess,
        overhead,
        allowance,
        blind,
        started,
        barrier,
        oneway,
        exempt,
    }
}

fn run_on_worker<S: Host>(calls: &mut Slots<S>, slot: u32) {
    let job = calls.send_away(slot).into_job(&Memory::new(1 << 20, 0), &plan(), true);
    spawn(move || job.run());
}

/// Takes turns as a connection does, until no call is left.
fn finish<S: Host>(mut calls: Slots<S>, resume: fn(&mut Slots<S>, u32)) {
    wait_until(|task| {
        loop {
            calls.collect();
            while let Some((slot, outcome)) = calls.next_returned() {
                if let Outcome::Polled(Poll::Ready(_), _) = outcome {
                    calls.vacate(slot);
                }
            }
            for _ in 0..calls.woken_len() {
                calls.next_woken().into_iter().for_each(|(slot, _)| resume(&mut calls, slot));
            }
            if calls.len() == 0 || !calls.listen(task) {
                return calls.len() == 0;
            }
        }
    });
}
