use std::fmt;
use std::str::FromStr;

use tideweir::client::Endpoint;
use tideweir_thrift::Url;

/// A server as a command line names it: an address, or a URL for Thrift over HTTP.
#[derive(Clone)]
pub struct Destination {
    pub endpoint: Endpoint,
    pub(super) url: Option<Url>,
}

impl FromStr for Destination {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        if !Url::is_meant(text) {
            return Ok(Self { endpoint: text.parse()?, url: None });
        }
        let url: Url = text.parse()?;
        Ok(Self { endpoint: url.address().clone().into(), url: Some(url) })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.url {
            Some(url) => url.fmt(f),
            None => self.endpoint.fmt(f),
        }
    }
}
