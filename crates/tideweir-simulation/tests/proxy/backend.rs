//! A Thrift server of generated code, whose middleware shares a semaphore and whose handlers share a lock.

use std::sync::Arc;

use parking_lot::Mutex;
use tideweir::net::Stream;
use tideweir::stats::Pause;
use tideweir::{Bytes, Handle, Pool, Running, Server, Service};
use tideweir_simulation::{Bound, Socket, dawdle, millis_up_to, one_in, pick};
use tideweir_thrift::{Context, Error};
use tokio::sync::Semaphore;

use crate::store::{Item, Store, StoreService};
use crate::world::World;

pub struct Backend {
    world: Arc<World>,
    running: Running,
    /// The bytes of the arguments that its handlers hold.
    arguments: Arc<Mutex<usize>>,
}

impl Backend {
    pub fn new(world: &Arc<World>) -> Arc<Self> {
        let (arguments, lock) = (Arc::<Mutex<usize>>::default(), fastrand::bool().then(|| Semaphore::new(1)));
        let handlers = Handlers { world: world.clone(), arguments: arguments.clone(), lock };
        let permits = Arc::new(Semaphore::new(pick(&[1, 3, 10_000])));
        let service = StoreService::new(handlers).wrap(async move |cx, request, next| {
            // A call that shared the permits could be delayed by any other, through no fault of the engine's.
            let _permit = if request.name() == "ping" { None } else { permits.acquire().await.ok() };
            next.call(cx, request).await
        });
        // Naming the offload pool for some method is the way to make it a simulated one.
        let pool = |name| Pool::new(name).threads(pick(&[1, 2])).simulated(millis_up_to(5));
        let mut server = Server::new(service)
            .run_when(|_| false, pool("offload"))
            .memory_budget(world.setting.backend_budget)
            .first_reply_guess(world.largest_message())
            .idle_timeout(std::time::Duration::MAX);
        if one_in(3) {
            let pool = pool("disk");
            server = server.run_on("put", pool.clone()).run_on("download", pool);
        }
        Arc::new(Self { world: world.clone(), running: server.start().unwrap(), arguments })
    }

    pub fn dial(&self) -> Socket {
        let (near, far) = Socket::pair(&self.world.referee, self.world.link(None));
        self.running.attach(Stream::other(far));
        near
    }

    pub fn handle(&self) -> Handle {
        self.running.handle()
    }

    pub fn check_memory(&self) {
        let (world, stats, arguments) = (&self.world, self.handle().stats(), *self.arguments.lock());
        let largest_reply = world.largest_message();
        // A compressed request is held beside what it inflates to.
        let largest_call = 2 * world.largest_message() + world.list_memory() + largest_reply;
        let bound =
            Bound { budget: stats.memory_budget, largest_call, largest_reply, busy_connections: stats.connections };
        let held = stats.memory_held.max(arguments + stats.unsent_bytes);
        world.check(held <= bound.bytes(), || format!("a backend is past the bound: {held}, {bound:?}"));
    }

    pub fn check_at_rest(&self) {
        let stats = self.handle().stats();
        let gauges = [stats.calls_in_flight, stats.memory_held, stats.unsent_bytes];
        self.world.check(gauges == [0; 3], || format!("at rest, a backend has gauges {gauges:?}"));
        self.world.check(stats.dropped_replies == 0, || "a backend dropped a reply of a known size".to_owned());
        self.world.note("a backend's pause for memory", stats.pauses(Pause::Memory));
    }
}

struct Handlers {
    world: Arc<World>,
    arguments: Arc<Mutex<usize>>,
    lock: Option<Semaphore>,
}

impl Handlers {
    /// Runs a call whose arguments take `bytes`.
    async fn work(&self, key: i32, bytes: usize, is_intact: bool) {
        self.world.run(key);
        self.world.check(is_intact, || "a call's arguments are corrupt".to_owned());
        *self.arguments.lock() += bytes;
        let _lock = if let Some(lock) = &self.lock { lock.acquire().await.ok() } else { None };
        self.world.stir();
        dawdle().await;
        self.world.stir();
        *self.arguments.lock() -= bytes;
    }
}

impl Store for Handlers {
    async fn put(&self, _: &Context, key: i32, items: Vec<Item>) -> Result<i32, Error> {
        self.work(key, size_of_val(&items[..]), self.world.is_list(key, &items)).await;
        Ok(key)
    }

    async fn upload(&self, _: &Context, key: i32, blob: Bytes) -> Result<i32, Error> {
        self.work(key, blob.len(), blob == self.world.blob(key)).await;
        Ok(key)
    }

    async fn download(&self, _: &Context, key: i32) -> Result<Bytes, Error> {
        self.work(key, 0, true).await;
        Ok(self.world.blob(key))
    }

    async fn scan(&self, _: &Context, key: i32) -> Result<Vec<Item>, Error> {
        self.work(key, 0, true).await;
        Ok(self.world.list(key))
    }

    async fn ping(&self, _: &Context, key: i32) -> Result<i32, Error> {
        self.world.run(key);
        Ok(key)
    }

    async fn note(&self, _: &Context, key: i32) -> Result<(), Error> {
        self.work(key, 0, true).await;
        Ok(())
    }
}
