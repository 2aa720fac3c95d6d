use std::path::PathBuf;

use clap::ValueHint;
use tideweir::net::tls::ClientTls;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "TLS")]
pub struct TlsArgs {
    /// Use TLS, and verify the server against the system's authorities; the flags below imply it
    #[arg(long)]
    tls: bool,

    /// Trust the authorities in this PEM file instead
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    tls_ca: Option<PathBuf>,

    /// Present the certificate in this PEM file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    tls_cert: Option<PathBuf>,

    /// The certificate's key, if it is in another file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Expect this name in the server's certificate, in place of the address's host
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,

    /// Accept any certificate, so that whoever is on the path can read and change every call
    #[arg(long, conflicts_with = "tls_ca")]
    tls_insecure: bool,
}

impl TlsArgs {
    pub fn build(&self) -> anyhow::Result<Option<ClientTls>> {
        if *self == Self::default() {
            return Ok(None);
        }
        let mut builder = ClientTls::builder();
        if let Some(authorities) = &self.tls_ca {
            builder = builder.trust(authorities);
        }
        if let Some(certificate) = &self.tls_cert {
            builder = builder.identity(certificate, self.tls_key.as_ref().unwrap_or(certificate));
        }
        if let Some(name) = &self.tls_server_name {
            builder = builder.server_name(name);
        }
        if self.tls_insecure {
            builder = builder.dangerously_skip_verification();
        }
        Ok(Some(builder.build()?))
    }
}
