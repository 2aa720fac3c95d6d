//! Handing jobs to workers, in every interleaving. A lost wake-up shows as a deadlock.

use std::sync::Arc;

use loom::sync::mpsc::channel;
use loom::thread::{JoinHandle, spawn};
use tokio::time::Instant;

use super::{Terms, Workers};
use crate::Pool;
use crate::flow::Ticket;
use crate::sync::{model, wait_until};

#[test]
fn one_notice_for_a_batch_sets_every_thread_to_work() {
    model(|| {
        let (workers, threads) = start(2, 16);
        let ((unblock, blocked), (finish, finished)) = (channel(), channel());
        // The first job keeps its thread until the second has run.
        workers.resume(Box::new(move || blocked.recv().map(|()| finish.send(())).unwrap().unwrap()));
        workers.resume(Box::new(move || unblock.send(()).unwrap()));
        workers.notify();
        finished.recv().unwrap();
        stop(&workers, threads);
    });
}

#[test]
fn a_connection_that_found_the_queue_full_resumes() {
    model(|| {
        let (workers, threads) = start(1, 1);
        let (finish, finished) = channel();
        for number in 0..3 {
            let (terms, mut ticket) =
                (Terms { flow: 0, queued_at: Instant::now(), start_by: None, oneway: false }, Ticket::default());
            wait_until(|task| {
                let finish = finish.clone();
                let job = Box::new(move || finish.send(number).unwrap());
                workers.admit(terms, &mut ticket, task).map(|vacancy| vacancy.fill(job)).is_ok()
            });
            workers.notify();
        }
        assert_eq!([(); 3].map(|()| finished.recv().unwrap()), [0, 1, 2]);
        stop(&workers, threads);
    });
}

fn start(threads: usize, queue: usize) -> (Arc<Workers>, Vec<JoinHandle<()>>) {
    let workers = Workers::new(&Pool::new("model").queue(queue), threads);
    let threads = vec![workers.clone(); threads].into_iter().map(|worker| spawn(move || worker.work())).collect();
    (workers, threads)
}

fn stop(workers: &Workers, threads: Vec<JoinHandle<()>>) {
    workers.close();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}
