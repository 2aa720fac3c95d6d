use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use crate::net::{Address, AddressError};

/// One backend: where to connect, and the name that it was found under.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Endpoint {
    address: Address,
    name: Option<Box<str>>,
}

impl Endpoint {
    /// The backend that `name` resolved to.
    pub fn named(name: &str, address: SocketAddr) -> Self {
        Self { address: address.into(), name: Some(name.into()) }
    }

    /// Where to connect.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The host as the user wrote it, which is what a certificate or a Kerberos principal must match.
    pub fn host(&self) -> String {
        match (&self.name, &self.address) {
            (Some(name), _) => name.to_string(),
            (None, Address::Host(name, _)) => name.clone(),
            (None, Address::Ip(address)) => address.ip().to_string(),
            (None, Address::Unix(_)) => "localhost".to_owned(),
        }
    }
}

impl From<Address> for Endpoint {
    fn from(address: Address) -> Self {
        Self { address, name: None }
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Address::from(address).into()
    }
}

impl FromStr for Endpoint {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        text.parse::<Address>().map(Self::from)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name} at {}", self.address),
            None => self.address.fmt(f),
        }
    }
}
