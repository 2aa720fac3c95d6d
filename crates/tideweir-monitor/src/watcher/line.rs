use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tideweir::client::{CallOptions, Endpoint};
use tideweir::net::Address;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use crate::Judgement;
use crate::descriptors::Descriptors;
use crate::names::Host;
use crate::probe::{Check, Fault};

/// The way to one target, and the connection that is kept to it.
pub(super) struct Line<C: Check> {
    check: Arc<C>,
    options: Arc<CallOptions>,
    endpoint: Endpoint,
    host: Option<Arc<Host>>,
    kept: Option<Kept<C::Link>>,
    /// Which of the host's addresses to try first.
    favourite: usize,
    /// What the current attempt had to wait for, before it could trouble the target.
    held_up_by: Option<Hindrance>,
}

struct Kept<L> {
    link: L,
    /// The address that the host's name led to.
    address: Option<IpAddr>,
    _descriptor: OwnedSemaphorePermit,
}

#[derive(Clone, Copy)]
enum Hindrance {
    Resolver,
    Descriptors,
}

impl<C: Check> Line<C> {
    pub(super) fn new(check: Arc<C>, options: Arc<CallOptions>, endpoint: Endpoint, host: Option<Arc<Host>>) -> Self {
        Self { check, options, endpoint, host, kept: None, favourite: 0, held_up_by: None }
    }

    /// Probes on the kept connection or a new one. If the future is dropped, [`time_out`](Self::time_out) must follow.
    pub(super) async fn attempt(
        &mut self,
        descriptors: &Descriptors,
        now: Instant,
        may_connect: bool,
    ) -> Result<Judgement, Fault> {
        self.held_up_by = None;
        let has_moved =
            |kept: &Kept<_>| self.host.as_ref().zip(kept.address).is_some_and(|(host, at)| !host.has(at, now));
        self.kept.take_if(|kept| has_moved(kept));
        loop {
            let is_new = self.kept.is_none();
            let kept = match &mut self.kept {
                Some(kept) => kept,
                None if may_connect => {
                    let kept = Box::pin(self.connect(descriptors)).await?;
                    self.kept.insert(kept)
                }
                None => return Err(Fault::Local("the monitor was too busy to connect".to_owned())),
            };
            let result = self.check.ask(&mut kept.link, &self.options).await;
            self.kept.take_if(|_| result.is_err() || !descriptors.can_spare());
            // This look also frees the connection's read buffer.
            poll_fn(|cx| {
                self.mind(cx);
                Poll::Ready(())
            })
            .await;
            // A server may close an idle connection at any moment, which is no failure.
            if is_new || !matches!(result, Err(Fault::Lost(_))) {
                return result;
            }
        }
    }

    /// Lets go of the kept connection if the server has closed it. Otherwise a close wakes `cx`.
    pub(super) fn mind(&mut self, cx: &mut Context<'_>) {
        self.kept.take_if(|kept| !C::poll_open(&mut kept.link, cx));
    }

    /// Gives up the connection of an attempt that took too long, and says what it was waiting for.
    pub(super) fn time_out(&mut self, timeout: Duration) -> Fault {
        let was_connected = self.kept.take().is_some();
        self.favourite = self.favourite.wrapping_add(1);
        let is_resolving = |host: &Arc<Host>| !host.has_answer() && host.asking_for() >= timeout * 9 / 10;
        match self.held_up_by {
            _ if self.host.as_ref().is_some_and(is_resolving) => {
                Fault::Remote(format!("cannot resolve: timed out after {timeout:?}"))
            }
            Some(Hindrance::Resolver) => Fault::Local("the monitor is waiting for the resolver".to_owned()),
            Some(Hindrance::Descriptors) => Fault::Local("the monitor is out of descriptors".to_owned()),
            None if was_connected => Fault::Remote(format!("no reply: timed out after {timeout:?}")),
            None => Fault::Remote(format!("cannot connect: timed out after {timeout:?}")),
        }
    }

    async fn connect(&mut self, descriptors: &Descriptors) -> Result<Kept<C::Link>, Fault> {
        let mut candidates = Vec::new();
        if let (Some(host), Address::Host(_, port)) = (&self.host, self.endpoint.address()) {
            self.held_up_by = (!host.has_answer()).then_some(Hindrance::Resolver);
            let named = |&address| (address, Endpoint::named(&host.name, SocketAddr::new(address, *port)));
            candidates.extend(host.addresses().await?.iter().map(named));
        }
        let _descriptor = match descriptors.try_take() {
            Some(descriptor) => descriptor,
            None => {
                self.held_up_by = Some(Hindrance::Descriptors);
                descriptors.take().await
            }
        };

        let mut faults = Vec::new();
        for _ in 0..candidates.len() {
            let (address, endpoint) = &candidates[self.favourite % candidates.len()];
            match self.check.connect(endpoint).await {
                Ok(link) => return Ok(Kept { link, address: Some(*address), _descriptor }),
                Err(fault) => faults.push(fault),
            }
            self.favourite = self.favourite.wrapping_add(1);
        }
        // A name may have an IPv6 address that this machine cannot use, beside one that shows the target to be down.
        match faults.into_iter().min_by_key(|fault| matches!(fault, Fault::Local(_))) {
            Some(fault) => Err(fault),
            None => Ok(Kept { link: self.check.connect(&self.endpoint).await?, address: None, _descriptor }),
        }
    }
}
