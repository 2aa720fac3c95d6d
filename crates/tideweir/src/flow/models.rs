//! Pausing and resuming between threads, in every interleaving. A lost wake-up shows as a deadlock.

use std::sync::Arc;
use std::task::Waker;

use loom::thread::spawn;

use super::{Admission, Budget, Gate, Permits, Reservation, SMALL, Watermarks};
use crate::sync::{model, wait_until};

const LIMIT: usize = 64 * SMALL;
/// One of these fits in the budget, and a second needs the lane's spare.
const LARGE: usize = LIMIT / 2;

#[test]
fn connections_that_share_one_permit_all_get_it_and_never_together() {
    model(|| {
        let admission = Arc::new(Admission::new(Watermarks::new(1, 0)));
        let mut holder = holding(&admission, 1);
        let call = |admission: Arc<Admission>| {
            let mut permits = Permits::new(admission.clone());
            wait_until(|task| permits.acquire(0, false, task));
            assert_eq!(admission.in_flight(), 1);
        };
        let callers = [admission.clone(), admission.clone()].map(|admission| spawn(move || call(admission)));
        holder.settle(0);
        callers.into_iter().for_each(|caller| caller.join().unwrap());
        assert_eq!(admission.in_flight(), 0);
    });
}

#[test]
fn a_greedy_connection_resumes_at_the_low_watermark() {
    model(|| {
        let admission = Arc::new(Admission::new(Watermarks::new(3, 1)));
        let [mut greedy, first, second] = [(); 3].map(|()| holding(&admission, 1));
        spawn(move || drop(first));
        spawn(move || drop(second));
        wait_until(|task| greedy.acquire(1, false, task));
        assert_eq!(admission.in_flight(), 2);
    });
}

#[test]
fn a_permit_goes_to_the_next_in_line_if_the_first_has_left() {
    model(|| {
        let admission = Arc::new(Admission::new(Watermarks::new(2, 0)));
        let (mut holder, mut first, mut next) =
            (holding(&admission, 2), holding(&admission, 0), holding(&admission, 0));
        assert!(!first.acquire(0, false, Waker::noop()));
        spawn(move || drop(first));
        let next = spawn(move || wait_until(|task| next.acquire(0, false, task)));
        holder.settle(1);
        next.join().unwrap();
    });
}

#[test]
fn waiters_are_served_as_memory_is_freed_and_never_past_the_spare() {
    model(|| {
        let budget = Budget::new(LIMIT, 0);
        let holders = [(); 2].map(|()| reserved(&budget, LARGE));
        let call = |budget: Arc<Budget>| {
            let mut reservation = Reservation::default();
            wait_until(|task| reservation.poll_reserve(&budget, LARGE, task));
            assert!(budget.used() <= 2 * LARGE);
        };
        let callers = [budget.clone(), budget.clone()].map(|budget| spawn(move || call(budget)));
        drop(holders);
        callers.into_iter().for_each(|caller| caller.join().unwrap());
        assert_eq!(budget.used(), 0);
    });
}

#[test]
fn memory_goes_to_the_next_in_line_if_the_first_has_left() {
    model(|| {
        let budget = Budget::new(LIMIT, 0);
        let ([_stays, leaves], mut first) = ([(); 2].map(|()| reserved(&budget, LARGE)), Reservation::default());
        assert!(!first.poll_reserve(&budget, LARGE, Waker::noop()));
        spawn(move || drop(first));
        spawn(move || drop(leaves));
        let mut next = Reservation::default();
        wait_until(|task| next.poll_reserve(&budget, LARGE, task));
    });
}

#[test]
fn messages_that_all_grow_past_the_budget_all_finish() {
    model(|| {
        let budget = Budget::new(LIMIT, 0);
        let grow = |budget: Arc<Budget>| {
            let mut reservation = Reservation::default();
            for bytes in [LIMIT / 4, LIMIT, 4 * LIMIT] {
                wait_until(|task| reservation.poll_grow(&budget, bytes, task));
            }
        };
        let other = budget.clone();
        let other = spawn(move || grow(other));
        grow(budget);
        other.join().unwrap();
    });
}

#[test]
fn a_postponed_poll_goes_on_when_the_ready_replies_have_left() {
    model(|| {
        let budget = Budget::new(LIMIT, 0);
        let (_calls, reply) = ([(); 2].map(|()| reserved(&budget, LARGE)), Reservation::overflow(&budget, LARGE));
        spawn(move || drop(reply));
        let mut gate = Gate::default();
        wait_until(|task| gate.allows(&budget, LARGE, false, task));
        assert_eq!(budget.used(), 2 * LARGE);
    });
}

fn holding(admission: &Arc<Admission>, calls: usize) -> Permits {
    let mut permits = Permits::new(admission.clone());
    assert!((0..calls).all(|in_flight| permits.acquire(in_flight, false, Waker::noop())));
    permits
}

fn reserved(budget: &Arc<Budget>, bytes: usize) -> Reservation {
    let mut reservation = Reservation::default();
    assert!(reservation.try_grow(budget, bytes, true));
    reservation
}
