//! A server that restarts, and the checks of its gauges.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tideweir::net::Stream;
use tideweir::stats::{Close, Pause};
use tideweir::{Handle, Order, Pool, Running, Server, Watermarks};
use tideweir_simulation::{KIB, MIB, Socket, millis_up_to, one_in, pick, watermarks};

use crate::caller::Caller;
use crate::handlers::{Handlers, methods};
use crate::ledger::Ledger;
use crate::world::{Replies, World};

pub struct Node {
    world: Arc<World>,
    pub limits: Limits,
    /// A forwarder's client.
    pub onward: Option<Arc<Caller>>,
    /// How many of its peers stop, and so must be closed.
    pub stopping_peers: Mutex<u64>,
    running: Mutex<Option<(Running, Arc<Ledger>)>>,
    /// Every server that it has been, stopped ones too.
    lives: Mutex<Vec<(Handle, Arc<Ledger>)>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub order: Order,
    pub budget: usize,
    pub connection_calls: Watermarks,
    pub server_calls: Watermarks,
    pub unsent_bytes: Watermarks,
    pub starts_slowly: bool,
    max_wait: Option<Duration>,
}

impl Node {
    pub fn new(world: &Arc<World>, onward: Option<Arc<Caller>>) -> Arc<Self> {
        // The promises about slow peers are for the default watermarks, and a low one leaves memory idle.
        let has_few_permits = !world.setting.has_slow_peers && one_in(3);
        let mut limits = Limits {
            order: pick(&[Order::Serial, Order::InOrder, Order::InOrder, Order::InOrder, Order::Any]),
            budget: pick(&[MIB, MIB, MIB, 2 * MIB, 8 * MIB]).max(world.setting.counted / pick(&[1, 50])),
            connection_calls: watermarks(&[1, 2, 5, 1024, 1024, 1024]),
            server_calls: watermarks(if has_few_permits { &[1, 3, 20] } else { &[65_536] }),
            unsent_bytes: watermarks(&[1, 100, 8 * KIB, 128 * KIB, 128 * KIB, 4 * MIB, 64 * MIB]),
            starts_slowly: onward.is_some() && world.setting.has_slow_peers,
            max_wait: (world.setting.is_impatient && one_in(3)).then(|| millis_up_to(40)),
        };
        if world.has_burst() {
            limits.order = pick(&[Order::InOrder, Order::Any]);
            (limits.connection_calls, limits.server_calls) = (watermarks(&[1024]), watermarks(&[65_536]));
        }
        let (stopping_peers, running, lives) = Default::default();
        let node = Self { world: world.clone(), limits, onward, stopping_peers, running, lives };
        node.start();
        Arc::new(node)
    }

    pub fn start(&self) {
        let (limits, setting) = (self.limits, self.world.setting);
        let ledger = Ledger::new(self.world.clone(), limits);
        let mut server = Server::new(Handlers::new(ledger.clone(), self.onward.clone()))
            .order(limits.order)
            .connection_calls(limits.connection_calls)
            .server_calls(limits.server_calls)
            .unsent_bytes(limits.unsent_bytes)
            .memory_budget(limits.budget)
            .shutdown_timeout(Duration::MAX);
        let mut pool = None::<(&str, Pool)>;
        for (method, name) in methods() {
            let new = || Pool::new(name).threads(pick(&[1, 1, 3])).queue(pick(&[1, 2, 16, 4096]));
            pool = pool.filter(|(last, _)| *last == name).or_else(|| Some((name, new().simulated(millis_up_to(10)))));
            server = server.run_on(&method, pool.clone().expect("it was just set").1);
        }
        if setting.replies == Replies::Predictable {
            server = server.first_reply_guess(setting.largest);
        }
        if limits.starts_slowly {
            server = server.slow_start(1);
        }
        if let Some(wait) = limits.max_wait {
            server = server.max_wait(wait);
        }
        if setting.is_faulty {
            server = server.stall_timeout(millis_up_to(30_000)).idle_timeout(millis_up_to(pick(&[50, 600_000])));
        } else if setting.has_slow_peers {
            // A peer that stops must be closed for that, and a call must not cross the close of an idle connection.
            server = server.idle_timeout(Duration::MAX);
        }
        let running = server.start().unwrap();
        self.lives.lock().push((running.handle(), ledger.clone()));
        *self.running.lock() = Some((running, ledger));
    }

    pub fn kill(&self) {
        let (_running, ledger) = self.running.lock().take().expect("it is running");
        *ledger.was_cut_short.lock() = true;
    }

    pub fn shut_down(&self) -> impl Future<Output = ()> + use<> {
        self.running.lock().take().expect("it is running").0.shutdown()
    }

    /// Opens a connection, whose near end is limited to `rate` bytes a second.
    pub fn dial(&self, rate: Option<usize>) -> io::Result<Socket> {
        let running = self.running.lock();
        let (running, ledger) = running.as_ref().ok_or(ErrorKind::ConnectionRefused)?;
        let (near, far) = Socket::pair(&self.world.referee, self.world.link(rate));
        ledger.connect(running.handle().stats().accepted, far.incoming.clone(), far.outgoing.clone());
        running.attach(Stream::other(far));
        Ok(near)
    }

    /// What is wrong with its gauge of memory, if anything.
    pub fn fault_in_gauge(&self) -> Option<String> {
        let running = self.running.lock();
        let (running, ledger) = running.as_ref()?;
        ledger.fault_in(running.handle().stats().memory_held)
    }

    /// A call that has not started, although no watermark holds it back and memory is ample.
    pub fn idle_call(&self) -> Option<(u64, u32)> {
        let running = self.running.lock();
        let (running, ledger) = running.as_ref()?;
        // The calls of one connection may reserve an eighth of the budget ahead of their turn.
        let needed = 2 * (self.world.largest_so_far().iter().sum::<usize>() + self.world.setting.largest) + 16 * KIB;
        ledger.idle_call().filter(|_| running.handle().stats().memory_held + needed < self.limits.budget / 8)
    }

    pub fn check_at_rest(&self, may_be_connected: bool) {
        let world = &self.world;
        for (handle, ledger) in self.lives.lock().iter() {
            let stats = handle.stats();
            let connections = if may_be_connected { 0 } else { stats.connections };
            let pools = stats.pools.iter().filter(|_| handle.is_serving()).map(|pool| pool.queued + pool.busy).sum();
            let gauges = [stats.calls_in_flight, stats.memory_held, stats.unsent_bytes, stats.most_unsent_bytes, pools];
            let describe = || format!("at rest, a server has {connections} connections and gauges {gauges:?}");
            world.check(gauges == [0; 5] && connections == 0, describe);
            world.check(stats.dropped_replies == ledger.no_rooms(), || "dropped replies are miscounted".to_owned());

            let closes = Close::ALL.iter().map(|&cause| (cause, stats.closes(cause)));
            let closes: Vec<_> = closes.filter(|(cause, times)| *cause != Close::Idle && *times > 0).collect();
            let most = if world.setting.is_faulty { u64::MAX } else { *self.stopping_peers.lock() };
            let is_fair = closes.iter().map(|(_, times)| times).sum::<u64>() <= most;
            let describe = || format!("a sound connection was closed: {closes:?}");
            world.check(is_fair && stats.closes(Close::Protocol) == 0, describe);
            world.note("a pause for memory", if may_be_connected { stats.pauses(Pause::Memory) } else { 0 });
        }
    }
}
