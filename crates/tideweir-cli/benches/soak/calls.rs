//! Well-behaved clients, which make every kind of call and check every reply.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use tideweir_thrift::{Bytes, CallError, Client, Protocol, Transport};
use tokio::time::{Instant, sleep, timeout};

use crate::dawdle;
use crate::demo::{DemoClient, Item};
use crate::fleet::{Fleet, Front};

pub type Style = (Transport, Protocol);

pub const STYLES: [Style; 6] = [
    (Transport::Framed, Protocol::Binary),
    (Transport::Framed, Protocol::Json),
    (Transport::Buffered, Protocol::Compact),
    (Transport::Header, Protocol::Compact),
    (Transport::TtHeader, Protocol::Binary),
    (Transport::Http, Protocol::Binary),
];
const LARGEST: usize = 2 << 20;
/// A list this long takes about 2 MB on the wire, and several times that once decoded.
const MOST_ITEMS: usize = 10_000;
const WARM_UP_ROUNDS: usize = 18;

#[derive(Clone)]
pub struct Caller {
    pub front: Front,
    pub fleet: Arc<Fleet>,
    pub tally: Arc<Tally>,
}

impl Caller {
    /// Fills the pools of spare buffers and sets every worker going, which the usual mix would take minutes to do.
    pub async fn warm_up(self) -> anyhow::Result<()> {
        for round in 0..WARM_UP_ROUNDS {
            let client = connect(&self.front, STYLES[0])?;
            let large = (0..16).map(|_| Kind::Echo(fastrand::usize(..LARGEST)));
            try_join_all(large.map(|kind| self.call(&client, kind))).await?;
            let lists = (0..4).map(|_| Kind::Items(fastrand::usize(..MOST_ITEMS)));
            try_join_all(lists.map(|kind| self.call(&client, kind))).await?;
            let client = connect(&self.front, STYLES[round % STYLES.len()])?;
            try_join_all((0..500).map(|_| self.call(&client, Kind::Block(100)))).await?;
        }
        Ok(())
    }

    /// Makes bursts of calls on one client.
    pub async fn stay(self, style: Style, end: Instant) -> anyhow::Result<()> {
        let client = connect(&self.front, style)?;
        while Instant::now() < end {
            self.burst(&client, style, 48).await?;
            dawdle(200).await;
        }
        Ok(())
    }

    /// Makes a few calls on one new client after another.
    pub async fn come_and_go(self, end: Instant) -> anyhow::Result<()> {
        while Instant::now() < end {
            let style = STYLES[fastrand::usize(..STYLES.len())];
            self.burst(&connect(&self.front, style)?, style, 4).await?;
            dawdle(40).await;
        }
        Ok(())
    }

    async fn burst(&self, client: &DemoClient, style: Style, most: usize) -> anyhow::Result<()> {
        let calls = (0..fastrand::usize(1..=most)).map(|_| self.call(client, Kind::random()));
        try_join_all(calls).await.with_context(|| format!("calling {} with {style:?}", self.front.name)).map(drop)
    }

    async fn call(&self, client: &DemoClient, kind: Kind) -> anyhow::Result<()> {
        let began = Instant::now();
        let is_cancelled = kind != Kind::Oneway && fastrand::u32(..50) == 0;
        let patience = if is_cancelled { Duration::from_millis(fastrand::u64(..3)) } else { Duration::MAX };
        let counter = match timeout(patience, kind.is_answered_rightly(client)).await {
            Ok(Ok(is_right)) => {
                ensure!(is_right, "a reply to {kind:?} is wrong");
                if kind == Kind::Oneway && !self.front.is_proxy {
                    self.tally.notes.fetch_add(1, Relaxed);
                }
                &self.tally.right
            }
            Ok(Err(Failure::Lost(_))) if self.front.is_proxy && self.fleet.excuses(began) => &self.tally.lost,
            Ok(Err(failure)) => anyhow::bail!("{kind:?} failed without cause after {:?}: {failure:?}", began.elapsed()),
            Err(_) => &self.tally.cancelled,
        };
        counter.fetch_add(1, Relaxed);
        Ok(())
    }
}

fn connect(front: &Front, (transport, protocol): Style) -> anyhow::Result<DemoClient> {
    let builder = Client::builder().transport(transport).protocol(protocol).zlib(transport == Transport::Header);
    Ok(builder.options(|options| options.max_connections(8)).build(front.address.to_string())?.into())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Echo(usize),
    Blob(usize),
    Items(usize),
    Pause(i32),
    Burn(i32),
    Block(i32),
    Fail,
    Oneway,
}

/// Why a call has no reply.
#[derive(Debug)]
#[expect(dead_code, reason = "the text is shown by Debug")]
enum Failure {
    /// As happens when a backend dies.
    Lost(String),
    Garbled(String),
}

impl Kind {
    fn random() -> Self {
        match fastrand::u32(..1000) {
            0 => Self::Echo(fastrand::usize(..LARGEST)),
            1..3 => Self::Blob(fastrand::usize(..LARGEST)),
            3 => Self::Items(fastrand::usize(..MOST_ITEMS)),
            4..10 => Self::Echo(fastrand::usize(..100_000)),
            10..20 => Self::Burn(fastrand::i32(0..200)),
            20..50 => Self::Block(fastrand::i32(0..10_000)),
            50..100 => Self::Pause(fastrand::i32(0..50_000)),
            100..150 => Self::Fail,
            150..200 => Self::Oneway,
            200..300 => Self::Items(fastrand::usize(..20)),
            _ => Self::Echo(fastrand::usize(..200)),
        }
    }

    /// Each request is random, so that the reply to another cannot pass for its own.
    async fn is_answered_rightly(self, client: &DemoClient) -> Result<bool, Failure> {
        let began = Instant::now();
        let has_taken = |micros| began.elapsed() >= Duration::from_micros(micros as u64);
        Ok(match self {
            Self::Echo(size) => {
                let data = random_bytes(size);
                client.echo(data.clone()).await? == data
            }
            Self::Blob(size) => client.blob(size as i32).await? == vec![b'x'; size],
            Self::Items(count) => {
                let items: Vec<_> = (0..count).map(|_| random_item()).collect();
                client.items(&items).await? == items
            }
            Self::Pause(micros) => client.pause(micros).await.map(|()| has_taken(micros))?,
            Self::Burn(micros) => client.burn(micros).await.map(|()| has_taken(micros))?,
            Self::Block(micros) => client.block(micros).await.map(|()| has_taken(micros))?,
            Self::Fail => {
                let reason = random_text();
                match client.fail(&reason).await {
                    Err(CallError::Declared(refused)) => *refused.reason == *reason,
                    other => other.map(|()| false)?,
                }
            }
            Self::Oneway => client.note(&random_text()).await.map(|()| true)?,
        })
    }
}

impl<E: fmt::Debug> From<CallError<E>> for Failure {
    fn from(error: CallError<E>) -> Self {
        use tideweir::client::ErrorKind::{Connect, ConnectionLost, Refused};
        match &error {
            CallError::Call(cause) if matches!(cause.kind(), Connect | ConnectionLost | Refused) => {
                Self::Lost(cause.to_string())
            }
            CallError::Application(exception) => Self::Lost(exception.to_string()),
            _ => Self::Garbled(format!("{error:?}")),
        }
    }
}

fn random_bytes(size: usize) -> Bytes {
    let mut bytes = vec![0; size];
    fastrand::fill(&mut bytes);
    bytes.into()
}

fn random_text() -> String {
    (0..fastrand::usize(8..40)).map(|_| fastrand::alphanumeric()).collect()
}

fn random_item() -> Item {
    Item {
        id: fastrand::i64(..),
        name: random_text().into(),
        price: fastrand::f64(),
        tags: vec![random_text().into()],
        stock: [(random_text().into(), fastrand::i32(..))].into_iter().collect(),
        thumbnail: fastrand::bool().then(|| random_bytes(64)),
    }
}

#[derive(Default)]
pub struct Tally {
    right: AtomicI64,
    cancelled: AtomicI64,
    lost: AtomicI64,
    /// Oneway calls to the server that is called directly.
    notes: AtomicI64,
}

impl Tally {
    /// Checks that each of those ran once, although many of their senders left at once.
    pub async fn check_notes(&self, direct: &Front) -> anyhow::Result<()> {
        sleep(Duration::from_secs(1)).await;
        let (sent, run) = (self.notes.load(Relaxed), connect(direct, STYLES[0])?.notes().await?);
        ensure!(sent == run, "{sent} oneway calls were sent, and {run} ran");
        Ok(())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [right, cancelled, lost] = [&self.right, &self.cancelled, &self.lost].map(|count| count.load(Relaxed));
        write!(f, "{right} calls were answered rightly, {cancelled} cancelled, and {lost} lost with a backend")
    }
}
