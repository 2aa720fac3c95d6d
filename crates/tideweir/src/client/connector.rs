use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout, timeout_at};

use super::cluster::Cluster;
use super::connection::Driver;
use super::limit::Limit;
use super::options::Boxed;
use super::{Client, Connection, Endpoint, Error, ErrorKind, IntoBackends, Options, Pipeline};
use crate::buffer::{ReadBuf, WriteBuf};
use crate::codec::{ClientCodec, Handshake, ProtocolError, Symptom};
use crate::net::Stream;

/// A host that is up answers a dial sooner than this, from anywhere on earth.
const SILENCE: Duration = Duration::from_millis(400);

/// How to reach servers of one protocol. It makes [`Client`]s and lone [`Connection`]s, and is cheap to clone.
pub struct Connector<C: ClientCodec> {
    pub(super) options: Arc<Options>,
    codec: Arc<dyn Fn(&Endpoint) -> C + Send + Sync>,
    hook: Option<Arc<Hook<C>>>,
}

type Hook<C> = dyn Fn(Client<C>) -> Boxed<Result<(), ProtocolError>> + Send + Sync;

impl<C: ClientCodec> Connector<C> {
    /// `codec` makes the codec for each new connection.
    pub fn new(options: Options, codec: impl Fn(&Endpoint) -> C + Send + Sync + 'static) -> Self {
        Self { options: Arc::new(options), codec: Arc::new(codec), hook: None }
    }

    /// Runs `hook` on each new connection before any other call, for servers that tie a login or a setting to it.
    ///
    /// The hook's client is held to that connection. If the hook fails, the connection is not used.
    #[must_use]
    pub fn on_connect<F>(self, hook: impl Fn(Client<C>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), ProtocolError>> + Send + 'static,
    {
        Self { hook: Some(Arc::new(move |client| Box::pin(hook(client)))), ..self }
    }

    /// A client of `backends`. It looks nothing up and opens nothing until its first call, so it needs no runtime yet.
    pub fn client(&self, backends: impl IntoBackends) -> Result<Client<C>, Error> {
        self.options.check()?;
        Ok(Client::balanced(Cluster::new(self.clone(), backends.into_backends()?)))
    }

    /// Opens one connection, with its handshakes and the hook.
    pub async fn connect(&self, endpoint: &Endpoint) -> Result<Connection<C>, Error> {
        self.options.check()?;
        // Boxed, so that a task which connects once and then calls for days stays small.
        Ok(Box::pin(self.open(&Arc::new(endpoint.clone()), || {})).await?.0)
    }

    /// Opens one connection, like [`connect`](Self::connect), for the calling task to drive itself.
    pub async fn pipeline<Tag>(&self, endpoint: &Endpoint) -> Result<Pipeline<C, Tag>, Error> {
        self.options.check()?;
        let (endpoint, deadline) = (Arc::new(endpoint.clone()), self.deadline());
        let opening = async {
            let ((connection, driver), _) = self.establish(&endpoint, deadline, || {}).await?;
            Pipeline::after(self.run_hook(&connection.clone(), deadline), connection, driver).await
        };
        Box::pin(opening).await.map_err(|error| error.at(&endpoint))
    }

    /// Returns the connection, and how long it took to reach the server at all. If that is long it calls
    /// `on_silence`, and keeps trying.
    pub(super) async fn open(
        &self,
        endpoint: &Arc<Endpoint>,
        on_silence: impl FnOnce(),
    ) -> Result<(Connection<C>, Duration), Error> {
        let deadline = self.deadline();
        let opening = async {
            let ((connection, driver), round_trip) = self.establish(endpoint, deadline, on_silence).await?;
            tokio::spawn(driver);
            self.run_hook(&connection, deadline).await?;
            Ok((connection, round_trip))
        };
        opening.await.map_err(|error: Error| error.at(endpoint))
    }

    pub(super) async fn open_bare(&self, endpoint: &Arc<Endpoint>) -> Result<Stream, Error> {
        self.step("dial", self.deadline(), self.options.dial(endpoint)).await.map_err(|error| error.at(endpoint))
    }

    fn deadline(&self) -> Instant {
        Limit::For(self.options.connect_timeout).start(Instant::now())
    }

    async fn establish(
        &self,
        endpoint: &Arc<Endpoint>,
        deadline: Instant,
        on_silence: impl FnOnce(),
    ) -> Result<((Connection<C>, Driver<C>), Duration), Error> {
        let started = Instant::now();
        let mut dial = pin!(self.step("dial", deadline, self.options.reach(endpoint)));
        let stream = match timeout(SILENCE, &mut dial).await {
            Ok(dialled) => dialled?,
            Err(_) => {
                on_silence();
                dial.await?
            }
        };
        let round_trip = started.elapsed();
        let stream = self.step("TLS handshake", deadline, self.options.secure(endpoint, stream)).await?;
        let (stream, codec, input) = self.shake_hands(stream, (self.codec)(endpoint), deadline).await?;
        Ok((Connection::new(stream, codec, input, endpoint.clone(), self.options.clone()), round_trip))
    }

    async fn run_hook(&self, connection: &Connection<C>, deadline: Instant) -> Result<(), Error> {
        let Some(hook) = &self.hook else { return Ok(()) };
        connection.set_in_hook(true);
        self.step("hook", deadline, hook(connection.clone().into())).await.map(|()| connection.set_in_hook(false))
    }

    async fn shake_hands(&self, mut stream: Stream, mut codec: C, deadline: Instant) -> Shaken<C> {
        let (mut input, mut out) = (ReadBuf::default(), WriteBuf::new());
        let mut need = Handshake::Read;
        loop {
            let stepped;
            if need == Handshake::Block {
                let work = spawn_blocking(move || (codec.handshake(&mut input, &mut out), codec, input, out));
                (stepped, codec, input, out) = self.step("handshake", deadline, work).await?;
            } else {
                stepped = codec.handshake(&mut input, &mut out);
            }
            need = match stepped {
                Ok(need) => need,
                Err(cause) => return Err(failed(cause).hinting(codec.diagnose(Symptom::Garbage, &input))),
            };
            let exchange = self.step("handshake", deadline, exchange(&mut stream, &mut input, &mut out, need));
            if let Err(error) = exchange.await {
                let symptom = if Instant::now() < deadline { Symptom::Closed } else { Symptom::Silent };
                return Err(error.hinting(codec.diagnose(symptom, &input)));
            }
            if need == Handshake::Done {
                return Ok((stream, codec, input));
            }
        }
    }

    async fn step<T, E: Into<ProtocolError>>(
        &self,
        name: &str,
        deadline: Instant,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        let late = || format!("the {name} did not finish within connect_timeout ({:?})", self.options.connect_timeout);
        timeout_at(deadline, step).await.map_err(|_| failed(late()))?.map_err(failed)
    }
}

type Shaken<C> = Result<(Stream, C, ReadBuf), Error>;

/// Sends what a step of the handshake wrote, and reads once if it needs more.
async fn exchange(
    stream: &mut Stream,
    input: &mut ReadBuf,
    out: &mut WriteBuf,
    need: Handshake,
) -> Result<(), ProtocolError> {
    while !out.is_empty() {
        poll_fn(|cx| out.poll_write(cx, stream)).await?;
    }
    stream.flush().await?;
    if need == Handshake::Read && poll_fn(|cx| input.poll_read(cx, stream)).await? == 0 {
        return Err("the server closed the connection during the handshake".into());
    }
    Ok(())
}

fn failed(cause: impl Into<ProtocolError>) -> Error {
    Error::new(ErrorKind::Connect).because(cause)
}

impl<C: ClientCodec> Clone for Connector<C> {
    fn clone(&self) -> Self {
        Self { options: self.options.clone(), codec: self.codec.clone(), hook: self.hook.clone() }
    }
}

impl<C: ClientCodec> fmt::Debug for Connector<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").field("options", &self.options).finish_non_exhaustive()
    }
}
