use tideweir::client::{CallOptions, Connection, Connector, Endpoint, ErrorKind, Options};
use tideweir::codec::ClientCodec;

use super::{Fault, Judgement};

/// The steps of a probe.
pub(crate) trait Check: Send + Sync + 'static {
    type Link: Send + Sync + 'static;

    fn connect(&self, endpoint: &Endpoint) -> impl Future<Output = Result<Self::Link, Fault>> + Send;

    fn ask(&self, link: &Self::Link, options: &CallOptions) -> impl Future<Output = Result<Judgement, Fault>> + Send;

    /// Whether the link can serve another probe.
    fn is_open(link: &Self::Link) -> bool;
}

pub(super) struct Calls<C: ClientCodec> {
    pub(super) connector: Connector<C>,
    pub(super) request: C::Request,
    pub(super) judge: Box<dyn Fn(C::Response) -> Judgement + Send + Sync>,
}

impl<C: ClientCodec> Check for Calls<C> {
    type Link = Connection<C>;

    async fn connect(&self, endpoint: &Endpoint) -> Result<Connection<C>, Fault> {
        Ok(self.connector.connect(endpoint).await?)
    }

    async fn ask(&self, link: &Connection<C>, options: &CallOptions) -> Result<Judgement, Fault> {
        match link.call(&self.request, options).await {
            Ok(response) => Ok((self.judge)(response)),
            Err(error) if error.kind() == ErrorKind::Refused => Ok(Err("overloaded: it refused the call".to_owned())),
            Err(error) => Err(error.into()),
        }
    }

    fn is_open(link: &Connection<C>) -> bool {
        !link.is_closed()
    }
}

pub(super) struct Connects(pub(super) Options);

impl Check for Connects {
    type Link = ();

    async fn connect(&self, endpoint: &Endpoint) -> Result<(), Fault> {
        self.0.dial(endpoint).await.map(drop).map_err(|error| Fault::of_io("cannot connect", &error))
    }

    async fn ask(&self, (): &(), _: &CallOptions) -> Result<Judgement, Fault> {
        Ok(Ok("it accepts connections".into()))
    }

    fn is_open((): &()) -> bool {
        false
    }
}
