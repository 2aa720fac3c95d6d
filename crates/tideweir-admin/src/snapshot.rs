use std::time::Duration;

use tideweir::{client, stats};

use crate::Admin;
use crate::builder::Meaning;

/// All that the page shows, at one moment.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) title: String,
    pub(crate) uptime: Duration,
    pub(crate) is_ready: bool,
    pub(crate) servers: Vec<(String, stats::Stats)>,
    pub(crate) clients: Vec<(String, client::Stats)>,
    #[cfg(feature = "monitor")]
    pub(crate) fleet: Option<tideweir_monitor::Status>,
    pub(crate) numbers: Vec<(Meaning, f64)>,
}

impl Snapshot {
    pub(crate) fn take(admin: &Admin, uptime: Duration) -> Self {
        Self {
            title: admin.title.clone(),
            uptime,
            is_ready: admin.is_ready(),
            servers: admin.servers.iter().map(|(name, server)| (name.clone(), server.stats())).collect(),
            clients: admin.clients.iter().flat_map(|current| current()).collect(),
            #[cfg(feature = "monitor")]
            fleet: admin.fleet.as_ref().map(|fleet| fleet.status()),
            numbers: admin.numbers.iter().map(|(meaning, read)| (*meaning, read())).collect(),
        }
    }
}

impl Admin {
    pub(crate) fn is_ready(&self) -> bool {
        self.servers.iter().all(|(_, server)| server.is_serving()) && self.conditions.iter().all(|holds| holds())
    }
}
