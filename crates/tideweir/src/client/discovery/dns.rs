use std::io;
use std::net::SocketAddr;

use futures_util::future::join_all;

use super::DiscoveryError;
use crate::client::Endpoint;
use crate::net::Address;

/// A list of addresses, each with what it last resolved to.
#[derive(Debug, Clone)]
pub(super) struct Names(Vec<(Address, Vec<Endpoint>)>);

impl Names {
    pub(super) fn new(addresses: impl IntoIterator<Item = Address>) -> Self {
        Self(addresses.into_iter().map(|address| (address, Vec::new())).collect())
    }

    /// The list as it stands, unless it has names to resolve.
    pub(super) fn fixed(&self, resolves_names: bool) -> Option<Vec<Endpoint>> {
        let is_final = |address: &Address| !resolves_names || !matches!(address, Address::Host(..));
        self.0.iter().map(|(address, _)| is_final(address).then(|| address.clone().into())).collect()
    }

    /// Looks up every name. One that fails keeps its last addresses, and it is an error only if none succeeds.
    pub(super) async fn resolve<F>(
        &mut self,
        look_up: impl Fn(String, u16) -> F,
    ) -> Result<Vec<Endpoint>, DiscoveryError>
    where
        F: Future<Output = io::Result<Vec<SocketAddr>>>,
    {
        let refresh = async |(address, endpoints): &mut (Address, Vec<Endpoint>)| {
            let Address::Host(name, port) = address else {
                *endpoints = vec![address.clone().into()];
                return Ok(());
            };
            let failed = |error| DiscoveryError::new(format!("cannot resolve {name}: {error}"));
            let mut found = look_up(name.clone(), *port).await.map_err(failed)?;
            // Resolvers rotate their answers, which is no change.
            found.sort_unstable();
            *endpoints = found.into_iter().map(|address| Endpoint::named(name, address)).collect();
            Ok(())
        };
        let mut lookups = Vec::new();
        for entry in &mut self.0 {
            lookups.push(refresh(entry));
        }
        let failures: Vec<DiscoveryError> = join_all(lookups).await.into_iter().filter_map(Result::err).collect();
        if let Some(first) = failures.first().filter(|_| failures.len() == self.0.len()) {
            return Err(first.clone());
        }
        failures.iter().for_each(|error| tracing::warn!("{error}"));
        Ok(self.0.iter().flat_map(|(_, endpoints)| endpoints).cloned().collect())
    }
}

/// Asks the system's resolver, so the hosts file and search domains apply.
pub(super) async fn look_up(name: String, port: u16) -> io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((name, port)).await?.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn resolve(names: &mut Names, records: &[(&str, &str)]) -> Result<Vec<String>, DiscoveryError> {
        let look_up = |name: String, port| async move {
            let matching = records.iter().filter(|(known, _)| *known == name);
            let found: Vec<_> = matching.map(|(_, ip)| SocketAddr::new(ip.parse().unwrap(), port)).collect();
            if found.is_empty() { Err(io::Error::other("no such host")) } else { Ok(found) }
        };
        Ok(names.resolve(look_up).await?.iter().map(Endpoint::to_string).collect())
    }

    #[tokio::test]
    async fn each_name_follows_its_records_and_keeps_them_when_it_fails() {
        let mut names = Names::new(["a:1", "b:2"].map(|text| text.parse().unwrap()));
        let first = resolve(&mut names, &[("a", "127.0.0.2"), ("a", "127.0.0.1"), ("b", "127.0.0.3")]).await;
        assert_eq!(first.unwrap(), ["a at 127.0.0.1:1", "a at 127.0.0.2:1", "b at 127.0.0.3:2"]);
        let second = resolve(&mut names, &[("a", "127.0.0.4")]).await;
        assert_eq!(second.unwrap(), ["a at 127.0.0.4:1", "b at 127.0.0.3:2"]);
        assert_eq!(resolve(&mut names, &[]).await.unwrap_err().to_string(), "cannot resolve a: no such host");
    }
}
