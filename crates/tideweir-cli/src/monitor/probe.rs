use std::path::PathBuf;

use clap::ValueHint;
use tideweir_monitor::Probe;
use tideweir_thrift::dynamic::Method;

use crate::arguments::inline_or_file;
use crate::connect::ConnectArgs;
use crate::idl::LoadArgs;
use crate::terminal::misuse;

const THRIFT_ONLY: [&str; 7] = ["method", "transport", "protocol", "service", "path", "zlib", "kerberos"];

#[derive(clap::Args)]
#[command(next_help_heading = "Probe (by default, fb303's getStatus)")]
pub struct ProbeArgs {
    /// GET this path; a status from 200 to 399 passes
    #[arg(long, value_name = "PATH", conflicts_with_all = THRIFT_ONLY)]
    http: Option<String>,

    /// Only connect
    #[arg(long, conflicts_with_all = THRIFT_ONLY, conflicts_with_all = ["http", "headers", "user"])]
    tcp: bool,

    /// Call this method, or Service.method; it passes if it returns
    #[arg(long, value_name = "NAME", requires = "idl")]
    method: Option<String>,

    /// The method's arguments, or @FILE [default: {}]
    #[arg(long, value_name = "JSON", requires = "method", visible_alias = "args")]
    arguments: Option<String>,

    /// What the method must return, or @FILE
    #[arg(long, value_name = "JSON", requires = "method", allow_negative_numbers = true)]
    expect: Option<String>,

    /// The .thrift file that defines the method
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "method")]
    idl: Option<PathBuf>,

    #[command(flatten)]
    load: LoadArgs,
}

impl ProbeArgs {
    pub fn build(&self, connect: &ConnectArgs) -> anyhow::Result<Probe> {
        let probe = if self.tcp {
            Ok(Probe::tcp(connect.options()?))
        } else if let Some(path) = &self.http {
            Probe::http(connect.http_builder()?.path(path))
        } else if let Some((name, idl)) = self.method.as_ref().zip(self.idl.as_ref()) {
            let method = Method::find(self.load.load(&[idl])?, name).map_err(misuse)?;
            let arguments = inline_or_file(self.arguments.as_deref().unwrap_or("{}"))?;
            let expected = self.expect.as_deref().map(inline_or_file).transpose()?;
            Probe::method(connect.builder(None)?, method, &arguments, expected.as_deref())
        } else {
            Probe::status(connect.builder(None)?)
        };
        Ok(probe.map_err(misuse)?.headers(connect.headers()))
    }
}
