//! Pausing and resuming between threads, in every interleaving. A lost wake-up shows as a deadlock.

use std::sync::Arc;
use std::task::Waker;

use loom::thread::spawn;

use super::{Account, Admission, Budget, Permits, SMALL, Watermarks};
use crate::sync::{model, wait_until};

const LIMIT: usize = 64 * SMALL;
const TIGHT: usize = LIMIT / 4 * 3;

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
fn relief_wakes_a_connection_while_others_take_and_free_memory() {
    model(|| {
        let budget = Arc::new(Budget::new(LIMIT));
        let [mut freeing, mut taking, mut waiting] = [TIGHT / 2, 0, 0].map(|bytes| charged(&budget, bytes));
        let freeing = spawn(move || freeing.settle(0, false));
        taking.settle(TIGHT / 2, false);
        wait_until(|task| waiting.has_relief(task));
        freeing.join().unwrap();
    });
}

#[test]
fn a_large_message_goes_on_when_there_is_room_for_it() {
    model(|| {
        let budget = Arc::new(Budget::new(LIMIT));
        let [mut freeing, mut overdrawn, mut reader] = [TIGHT / 2, 0, 0].map(|bytes| charged(&budget, bytes));
        assert!(overdrawn.allows_reading(TIGHT, Waker::noop()));
        spawn(move || freeing.settle(0, false));
        wait_until(|task| reader.allows_reading(TIGHT / 2, task));
    });
}

#[test]
fn the_overdraft_goes_to_one_connection_after_another() {
    model(|| {
        let budget = Arc::new(Budget::new(LIMIT));
        let _ballast = charged(&budget, LIMIT);
        let read = |budget: Arc<Budget>| {
            let mut account = charged(&budget, 0);
            wait_until(|task| account.allows_reading(SMALL, task));
            account.settle(2 * SMALL, false);
            assert_eq!(budget.used(), LIMIT + 2 * SMALL);
        };
        let other = budget.clone();
        let other = spawn(move || read(other));
        read(budget);
        other.join().unwrap();
    });
}

#[test]
fn the_overdraft_goes_to_the_next_in_line_if_the_first_has_no_use_for_it() {
    for has_left in [true, false] {
        model(move || {
            let budget = Arc::new(Budget::new(LIMIT));
            let [_ballast, mut holder, mut first, mut next] = [LIMIT, 0, 0, 0].map(|bytes| charged(&budget, bytes));
            assert!(holder.allows_reading(SMALL, Waker::noop()) && !first.allows_reading(SMALL, Waker::noop()));
            let next = spawn(move || wait_until(|task| next.allows_reading(SMALL, task)));
            holder.settle(0, false);
            if has_left {
                first.stop_waiting()
            } else {
                first.settle(0, false)
            }
            next.join().unwrap();
        });
    }
}

#[test]
fn the_pass_wakes_a_connection_that_asked_for_it() {
    model(|| {
        let budget = Arc::new(Budget::new(LIMIT));
        let [_ballast, mut holder, mut frozen] = [LIMIT, 0, 0].map(|bytes| charged(&budget, bytes));
        assert!(holder.may_thaw_on_pass(0));
        spawn(move || drop(holder));
        wait_until(|task| frozen.has_relief(task) || frozen.may_thaw_on_pass(0));
    });
}

fn holding(admission: &Arc<Admission>, calls: usize) -> Permits {
    let mut permits = Permits::new(admission.clone());
    assert!((0..calls).all(|in_flight| permits.acquire(in_flight, false, Waker::noop())));
    permits
}

fn charged(budget: &Arc<Budget>, bytes: usize) -> Account {
    let mut account = Account::new(budget.clone());
    account.settle(bytes, false);
    account
}
