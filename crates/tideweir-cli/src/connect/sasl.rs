use std::env;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Context;
use clap::ValueHint;
use tideweir_thrift::Sasl;

use crate::file;
use crate::terminal::misuse;

const PASSWORD_VARIABLE: &str = "TIDEWEIR_PASSWORD";

// No flag takes the password itself: other users could read it in the list of processes.
#[derive(clap::Args)]
#[command(next_help_heading = "Login")]
pub struct SaslArgs {
    /// Log in with SASL PLAIN, or HTTP Basic. The password comes from --password-file, $TIDEWEIR_PASSWORD or a prompt
    #[arg(short, long, value_name = "NAME")]
    user: Option<String>,

    /// A file with the password on a line of its own
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "user")]
    password_file: Option<PathBuf>,

    /// Log in with the ticket from kinit, to a service such as `hive` or `hive/_HOST@EXAMPLE.COM`
    #[arg(long, value_name = "PRINCIPAL", conflicts_with = "user")]
    kerberos: Option<String>,
}

impl SaslArgs {
    pub fn is_given(&self) -> bool {
        self.user.is_some() || self.kerberos.is_some()
    }

    pub fn is_kerberos(&self) -> bool {
        self.kerberos.is_some()
    }

    pub fn credentials(&self) -> anyhow::Result<Option<(&str, String)>> {
        self.user.as_deref().map(|user| Ok((user, self.password(user)?))).transpose()
    }

    pub fn login(&self) -> anyhow::Result<Option<Sasl>> {
        match (&self.user, &self.kerberos) {
            (Some(user), _) => Ok(Some(Sasl::plain(user, &self.password(user)?))),
            #[cfg(feature = "kerberos")]
            (None, Some(principal)) => Ok(Some(tideweir_thrift::Kerberos::new(principal).into())),
            #[cfg(not(feature = "kerberos"))]
            (None, Some(_)) => Err(misuse("this build has no Kerberos: build tideweir with `--features kerberos`")),
            (None, None) => Ok(None),
        }
    }

    fn password(&self, user: &str) -> anyhow::Result<String> {
        if let Some(path) = &self.password_file {
            let text = file::read_text(path, 1)?;
            let password = text.split(['\r', '\n']).find(|line| !line.is_empty());
            return Ok(password.with_context(|| format!("{} holds no password", path.display()))?.into());
        }
        if let Some(password) = env::var_os(PASSWORD_VARIABLE) {
            return password.into_string().map_err(|_| misuse(format!("{PASSWORD_VARIABLE} is not UTF-8")));
        }
        if !io::stderr().is_terminal() {
            return Err(misuse(format!("--user needs a password: set {PASSWORD_VARIABLE} or give --password-file")));
        }
        rpassword::prompt_password(format!("Password for {user}: ")).context("cannot ask for the password")
    }
}
