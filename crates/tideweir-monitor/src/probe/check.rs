use std::task::Context;

use tideweir::client::{CallOptions, Connector, Endpoint, Error, ErrorKind, Options, Pipeline};
use tideweir::codec::ClientCodec;

use super::{Fault, Judgement};

/// The steps of a probe.
pub(crate) trait Check: Send + Sync + 'static {
    type Link: Send + 'static;

    fn connect(&self, endpoint: &Endpoint) -> impl Future<Output = Result<Self::Link, Fault>> + Send;

    fn ask(
        &self,
        link: &mut Self::Link,
        options: &CallOptions,
    ) -> impl Future<Output = Result<Judgement, Fault>> + Send;

    /// Whether the link can serve another probe, given all that has arrived on it. If so, a close wakes `cx`.
    fn poll_open(link: &mut Self::Link, cx: &mut Context<'_>) -> bool;
}

pub(super) struct Calls<C: ClientCodec> {
    pub(super) connector: Connector<C>,
    pub(super) request: C::Request,
    pub(super) judge: Box<dyn Fn(C::Response) -> Judgement + Send + Sync>,
}

impl<C: ClientCodec> Check for Calls<C> {
    type Link = Pipeline<C, ()>;

    async fn connect(&self, endpoint: &Endpoint) -> Result<Self::Link, Fault> {
        Ok(self.connector.pipeline(endpoint).await?)
    }

    async fn ask(&self, link: &mut Self::Link, options: &CallOptions) -> Result<Judgement, Fault> {
        link.call(&self.request, options, ())?;
        let mut judged = None;
        loop {
            let judge = |(), outcome: Result<_, Error>| {
                judged = Some(match outcome {
                    Ok(Some(response)) => Ok((self.judge)(response)),
                    Ok(None) => Err(Fault::Remote("bad reply: it has no response".to_owned())),
                    Err(error) if error.kind() == ErrorKind::Refused => {
                        Ok(Err("overloaded: it refused the call".to_owned()))
                    }
                    Err(error) => Err(error.into()),
                });
            };
            link.turn(judge).await?;
            if let Some(judged) = judged.take() {
                return judged;
            }
        }
    }

    fn poll_open(link: &mut Self::Link, cx: &mut Context<'_>) -> bool {
        let _ = link.poll_turn(cx, |(), _| {});
        !link.is_closed()
    }
}

pub(super) struct Connects(pub(super) Options);

impl Check for Connects {
    type Link = ();

    async fn connect(&self, endpoint: &Endpoint) -> Result<(), Fault> {
        self.0.dial(endpoint).await.map(drop).map_err(|error| Fault::of_io("cannot connect", &error))
    }

    async fn ask(&self, (): &mut (), _: &CallOptions) -> Result<Judgement, Fault> {
        Ok(Ok("it accepts connections".into()))
    }

    fn poll_open((): &mut (), _: &mut Context<'_>) -> bool {
        false
    }
}
