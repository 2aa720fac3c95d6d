//! Discovery through etcd: servers [register](Service::register) under a lease, and clients watch.
//!
//! It speaks to the JSON gateway that etcd 3.4 and later serve on their client port. A server is the key
//! `PREFIX/ADDRESS`, whose value is the address.

mod gateway;

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use self::gateway::Gateway;
use super::{DiscoveryError, RETRY, parse_list};
use crate::client::{Endpoint, Options};
use crate::net::Address;

/// A watch that has been silent this long is replaced, in case its member is cut off or hangs.
const RESYNC: Duration = Duration::from_secs(30);
/// Changes that come this close together are fetched at once.
const GATHER: Duration = Duration::from_millis(50);

/// A service's place in an etcd cluster, written `etcd://HOST:PORT[,HOST:PORT...]/PREFIX`.
///
/// ```no_run
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// use tideweir::client::{Backends, etcd};
///
/// let service: etcd::Service = "etcd://10.0.0.9:2379/services/calc".parse()?;
/// // On each server, for as long as it serves:
/// let registration = service.register(&"10.0.0.1:9090".parse()?).await?;
/// // On each client:
/// let backends = Backends::etcd(service);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Service {
    gateway: Gateway,
    prefix: String,
    lease: Duration,
}

impl Service {
    /// Sets how etcd itself is dialled, for TLS and a client certificate.
    #[must_use]
    pub fn options(mut self, options: Options) -> Self {
        self.gateway.options = options.into();
        self
    }

    /// Sets how long a server stays listed after it has died. The default is 10 s.
    #[must_use]
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// Lists `address` for as long as the result is kept. If the lease is lost in an outage, it registers again.
    pub async fn register(&self, address: &Address) -> Result<Registration, DiscoveryError> {
        if matches!(address, Address::Ip(address) if address.ip().is_unspecified() || address.port() == 0) {
            return Err(DiscoveryError::new(format!(
                "clients cannot reach {address}; register this host's own address"
            )));
        }
        let (mut service, address) = (self.clone(), address.to_string());
        let mut lease = service.put(&address).await?;
        let (stop, mut stopped) = tokio::sync::oneshot::channel::<()>();
        let task = tokio::spawn(async move {
            while timeout(service.lease.max(RETRY) / 3, &mut stopped).await.is_err() {
                if let Err(error) = service.renew(&mut lease, &address).await {
                    tracing::warn!("cannot renew the registration of {address}: {error}");
                }
            }
            service.gateway.post("lease/revoke", &json!({ "ID": lease })).await.map(drop)
        });
        Ok(Registration { stop, task })
    }

    /// Writes the key under a new lease, and returns the lease's id.
    async fn put(&mut self, address: &str) -> Result<Value, DiscoveryError> {
        let granted = self.gateway.post("lease/grant", &json!({ "TTL": self.lease.as_secs().max(1) })).await?;
        let key = BASE64.encode(format!("{}/{address}", self.prefix));
        self.gateway
            .post("kv/put", &json!({ "key": key, "value": BASE64.encode(address), "lease": granted["ID"] }))
            .await?;
        Ok(granted["ID"].clone())
    }

    async fn renew(&mut self, lease: &mut Value, address: &str) -> Result<(), DiscoveryError> {
        let renewed = self.gateway.post("lease/keepalive", &json!({ "ID": lease })).await?;
        if number(&renewed["result"]["TTL"]) <= 0 {
            *lease = self.put(address).await?;
        }
        Ok(())
    }

    /// Selects every key below the prefix: `0` is the byte after `/`.
    fn range(&self) -> Value {
        let [key, end] = ['/', '0'].map(|last| BASE64.encode(format!("{}{last}", self.prefix)));
        json!({ "key": key, "range_end": end })
    }
}

impl FromStr for Service {
    type Err = DiscoveryError;

    fn from_str(text: &str) -> Result<Self, DiscoveryError> {
        let parts = text.strip_prefix("etcd://").and_then(|rest| rest.trim_end_matches('/').split_once('/'));
        let (members, prefix) = parts.ok_or_else(|| DiscoveryError::new("write etcd://HOST:PORT/PREFIX"))?;
        let gateway = Gateway::new(parse_list(members)?);
        Ok(Self { gateway, prefix: format!("/{prefix}"), lease: Duration::from_secs(10) })
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "etcd under {}/", self.prefix)
    }
}

/// A server's entry in etcd. Dropping it removes the entry in the background.
#[derive(Debug)]
#[must_use = "the server is listed only while this is kept"]
pub struct Registration {
    stop: tokio::sync::oneshot::Sender<()>,
    task: JoinHandle<Result<(), DiscoveryError>>,
}

impl Registration {
    /// Removes the entry and waits until it is gone. Do this before the server shuts down.
    pub async fn withdraw(self) -> Result<(), DiscoveryError> {
        drop(self.stop);
        self.task.await.map_err(DiscoveryError::new)?
    }
}

/// Reads the list, waits for any change to it, and reads it again.
#[derive(Debug, Clone)]
pub(super) struct Follower {
    pub(super) service: Service,
    /// The revision that the last list was read at, or 0 if that failed.
    revision: Option<i64>,
}

impl Follower {
    pub(super) fn new(service: Service) -> Self {
        Self { service, revision: None }
    }

    pub(super) async fn next(&mut self) -> Result<Vec<Endpoint>, DiscoveryError> {
        if let Some(revision) = self.revision {
            let is_watching = revision > 0 && !matches!(timeout(RESYNC, self.changed(revision)).await, Ok(Err(_)));
            sleep(if is_watching { GATHER } else { RETRY }).await;
        }
        self.revision = Some(0);
        let range = self.service.range();
        let listing = self.service.gateway.post("kv/range", &range).await?;
        self.revision = Some(number(&listing["header"]["revision"]));
        Ok(listing["kvs"].as_array().into_iter().flatten().filter_map(endpoint).collect())
    }

    async fn changed(&mut self, revision: i64) -> Result<(), DiscoveryError> {
        let mut request = self.service.range();
        request["start_revision"] = revision.saturating_add(1).into();
        let (mut message, mut rest) = self.service.gateway.open("watch", &json!({ "create_request": request })).await?;
        while message["result"]["events"].is_null() {
            if message["result"]["canceled"] == true {
                return Err(DiscoveryError::new("etcd cancelled the watch"));
            }
            message = rest.next().await.map_err(DiscoveryError::new)?;
        }
        Ok(())
    }
}

/// One bad entry must not hide the other servers.
fn endpoint(entry: &Value) -> Option<Endpoint> {
    let value = BASE64.decode(entry["value"].as_str()?).ok()?;
    let parsed = String::from_utf8_lossy(&value).trim().parse();
    parsed.inspect_err(|error| tracing::warn!("skipping an entry in etcd: {error}")).ok()
}

/// The gateway writes 64-bit numbers as strings, and leaves out zeros.
fn number(value: &Value) -> i64 {
    value.as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}
