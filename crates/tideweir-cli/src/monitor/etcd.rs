use std::path::PathBuf;

use clap::ValueHint;
use tideweir::client::{Backends, Options, etcd};
use tideweir::net::tls::ClientTls;

use crate::terminal::misuse;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "TLS to etcd")]
pub struct EtcdArgs {
    /// Use TLS, and verify etcd against the system's authorities; the flags below imply it
    #[arg(long)]
    etcd_tls: bool,

    /// Trust the authorities in this PEM file instead
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    etcd_ca: Option<PathBuf>,

    /// Present the certificate in this PEM file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    etcd_cert: Option<PathBuf>,

    /// The certificate's key, if it is in another file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
}

impl EtcdArgs {
    /// The `targets` as found over TLS, if any flag asks for that.
    pub fn backends(&self, targets: &str) -> anyhow::Result<Option<Backends>> {
        if *self == Self::default() {
            return Ok(None);
        }
        let service: etcd::Service =
            targets.parse().map_err(|error| misuse(format!("the --etcd flags need --targets in etcd: {error}")))?;
        let mut tls = self.etcd_ca.iter().fold(ClientTls::builder(), |tls, authorities| tls.trust(authorities));
        if let Some(certificate) = &self.etcd_cert {
            tls = tls.identity(certificate, self.etcd_key.as_ref().unwrap_or(certificate));
        }
        Ok(Some(Backends::etcd(service.options(Options::new().tls(tls.build()?)))))
    }
}
