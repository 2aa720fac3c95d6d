//! A generated client with one connection to the proxy. It checks the outcome of each call.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tideweir::client::Pipelining;
use tideweir::codec::Failure;
use tideweir::net::Stream;
use tideweir_simulation::{one_in, pick};
use tideweir_thrift::Transport;

use crate::front::Front;
use crate::store::StoreClient;
use crate::world::World;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Put,
    Upload,
    Download,
    Scan,
    Ping,
    Note,
}

/// What all the clients of a run have seen.
#[derive(Default)]
pub struct Seen {
    /// The methods that have been answered, whose size of reply the proxy therefore knows.
    answered: Mutex<Vec<Method>>,
    /// The calls that must have run exactly once by the end.
    pub keys: Mutex<Vec<i32>>,
    pub no_rooms: AtomicUsize,
}

pub struct Client {
    world: Arc<World>,
    seen: Arc<Seen>,
    store: StoreClient,
    in_flight: AtomicUsize,
}

impl Client {
    /// Its connection moves no more than `rate` bytes a second.
    pub fn new(world: &Arc<World>, seen: &Arc<Seen>, front: &Arc<Front>, rate: Option<usize>) -> Arc<Self> {
        let (front, transport) = (front.clone(), pick(&[Transport::Framed, Transport::Buffered, Transport::Header]));
        let zlib = transport == Transport::Header && rate.is_none() && one_in(2);
        world.note("a client that compresses", zlib.into());
        let mut builder = tideweir_thrift::Client::builder().transport(transport).zlib(zlib);
        if fastrand::bool() {
            builder = builder.in_order();
        }
        let raw = builder.protocol(world.setting.protocol).timeout(Duration::MAX).options(|options| {
            let options = options.max_connections(1).pipelining(Pipelining::Always).retries(0);
            options.dialer(move |_| ready(Ok(Stream::other(front.dial(rate)))))
        });
        let store = raw.build("127.0.0.1:9").unwrap().into();
        Arc::new(Self { world: world.clone(), seen: seen.clone(), store, in_flight: AtomicUsize::new(0) })
    }

    pub async fn call(&self, method: Method) {
        let (world, key) = (&*self.world, self.world.enter());
        let _awaited = world.await_call();
        let was_known = self.seen.answered.lock().contains(&method);
        let is_behind_another = self.in_flight.fetch_add(1, Relaxed) > 0;
        let outcome = match method {
            Method::Put => self.store.put(key, &world.list(key)).await.map(|reply| reply == key),
            Method::Upload => self.store.upload(key, world.blob(key)).await.map(|reply| reply == key),
            Method::Download => self.store.download(key).await.map(|reply| reply == world.blob(key)),
            Method::Scan => self.store.scan(key).await.map(|reply| world.is_list(key, &reply)),
            Method::Ping => self.store.ping(key).await.map(|reply| reply == key),
            Method::Note => self.store.note(key).await.map(|()| true),
        };
        self.in_flight.fetch_sub(1, Relaxed);
        self.seen.keys.lock().push(key);
        match outcome.map_err(|error| error.to_string()) {
            Ok(is_right) => {
                world.check(is_right, || format!("{method:?} got the wrong reply"));
                self.seen.answered.lock().push(method);
            }
            Err(error) if error.contains(&Failure::NoRoom.to_string()) => {
                self.seen.no_rooms.fetch_add(1, Relaxed);
                world.note("a reply found no room", 1);
                let describe = || format!("a reply found no room: {method:?}, known {was_known}");
                world.check(!was_known && is_behind_another, describe);
            }
            Err(error) => world.check(false, || format!("a call failed: {method:?}, {error}")),
        }
    }
}
