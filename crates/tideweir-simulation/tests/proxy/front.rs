//! The proxy, and a count of the bytes that have gone into it and not come out.

use std::future::ready;
use std::sync::Arc;

use parking_lot::Mutex;
use tideweir::net::Stream;
use tideweir::stats::Pause;
use tideweir::{Handle, Pool, Running};
use tideweir_proxy::{Proxy, Settings};
use tideweir_simulation::{Bound, KIB, Pipe, Socket, beyond_budget, millis_up_to};

use crate::backend::Backend;
use crate::world::{Mode, Setting, World};

/// What each connection to a backend may hold outside the budget for replies.
const PER_BACKEND_CONNECTION: usize = 256 * KIB;

pub struct Front {
    world: Arc<World>,
    pub proxy: Proxy,
    running: Running,
    clients: Arc<Ends>,
    backends: Arc<Ends>,
    /// Bytes that the proxy may have dropped, since their peer stops.
    pub written_off: Mutex<usize>,
}

/// The proxy's ends of its connections: what it reads, and what it writes.
#[derive(Default)]
struct Ends(Mutex<Vec<(Pipe, Pipe)>>);

impl Ends {
    fn add(&self, socket: Socket) -> Stream {
        self.0.lock().push((socket.incoming.clone(), socket.outgoing.clone()));
        Stream::other(socket)
    }

    /// The bytes read, the bytes written, and how many connections are open.
    fn sums(&self) -> [usize; 3] {
        let each = |(input, output): &(Pipe, Pipe)| [input.read(), output.written(), output.is_open().into()];
        self.0.lock().iter().map(each).fold([0; 3], |sums, more| [0, 1, 2].map(|at| sums[at] + more[at]))
    }
}

impl Front {
    pub fn new(world: &Arc<World>, servers: &[Arc<Backend>; 2]) -> Arc<Self> {
        let backends = Arc::<Ends>::default();
        let (ends, servers) = (backends.clone(), servers.clone());
        let dialer = move |endpoint: tideweir::client::Endpoint| {
            ready(Ok(ends.add(servers[usize::from(endpoint.to_string().ends_with(":2"))].dial())))
        };
        let settings: Settings = settings(world.setting).parse().unwrap();
        let proxy = Proxy::new(settings.backend_options(|options| options.dialer(dialer))).unwrap();
        let offload = Pool::new("offload").threads(2).simulated(millis_up_to(5));
        let running = proxy.server().run_when(|_| false, offload).start().unwrap();
        let (clients, written_off) = Default::default();
        Arc::new(Self { world: world.clone(), proxy, running, clients, backends, written_off })
    }

    /// Opens a connection, whose near end is limited to `rate` bytes a second.
    pub fn dial(&self, rate: Option<usize>) -> Socket {
        let (near, far) = Socket::pair(&self.world.referee, self.world.link(rate));
        self.running.attach(self.clients.add(far));
        near
    }

    pub fn handle(&self) -> Handle {
        self.running.handle()
    }

    /// A compressed message counts at its size on the wire here, and at its true size in the gauge.
    pub fn check_memory(&self) {
        let (world, gauge) = (&self.world, self.handle().stats().memory_held);
        let ([calls_in, replies_out, clients], [replies_in, calls_out, links]) =
            (self.clients.sums(), self.backends.sums());
        let inside = calls_in.saturating_sub(calls_out) + replies_in.saturating_sub(replies_out);
        let inside = inside.saturating_sub(*self.written_off.lock());

        let (budget, largest) = (world.setting.proxy_budget, world.largest_message());
        let bound = Bound { budget, largest_call: 3 * largest, largest_reply: largest, busy_connections: clients };
        world.check(gauge <= bound.bytes(), || format!("the proxy's gauge is past the bound: {gauge}, {bound:?}"));
        let for_replies = budget / 2 + beyond_budget(largest) + links * PER_BACKEND_CONNECTION;
        let describe = || format!("the proxy is past the bound: {inside}, {bound:?} and {for_replies} for replies");
        world.check(inside <= bound.bytes() + for_replies, describe);
        world.note("the proxy holds over half of its budget", u64::from(inside > budget / 2));
    }

    pub fn check_at_rest(&self) {
        let stats = self.handle().stats();
        let groups = self.proxy.backends();
        let onward = groups.iter().flat_map(|(_, group)| &group.backends).map(|it| it.waiting).sum();
        let gauges = [stats.calls_in_flight, stats.memory_held, stats.unsent_bytes, onward];
        self.world.check(gauges == [0; 4], || format!("at rest, the proxy has gauges {gauges:?}"));
        self.world.note("the proxy's pause for memory", stats.pauses(Pause::Memory));
    }
}

fn settings(Setting { mode, transports: [first, second], proxy_budget, .. }: Setting) -> String {
    let budget = format!("memory_budget_mib = {}", proxy_budget >> 20);
    if mode == Mode::Relay {
        return format!("{budget}\nbackends.all.addresses = ['127.0.0.1:1', '127.0.0.1:2']");
    }
    format!(
        "{budget}
        {}
        backends.writes = {{ addresses = '127.0.0.1:1', transport = '{first}' }}
        backends.rest = {{ addresses = ['127.0.0.1:1', '127.0.0.1:2'], transport = '{second}' }}
        routes = [{{ method = ['put', 'upload'], to = 'writes' }}, {{ to = 'rest' }}]",
        if mode == Mode::Share { "share = true\nidle_timeout = '1000h'" } else { "" }
    )
}
