//! Thrift has no negotiation, so a wrong setting shows only as a server that closes, stays silent or sends garbage.

use tideweir::codec::Symptom;

use crate::{Protocol, Transport, WireError};

/// The likely cause, and the setting to change.
pub(super) fn hint(transport: Transport, protocol: Protocol, symptom: Symptom, input: &[u8]) -> Option<String> {
    match Transport::detect(input) {
        Ok(Some(found)) if found == transport => return None,
        Ok(Some(found)) => return Some(format!("set `transport` to {found}")),
        Err(WireError::Foreign("TLS")) => return Some("the server expects TLS: set `tls`".to_owned()),
        Err(_) => return Some("this is probably not a Thrift server: check the address".to_owned()),
        Ok(None) => {}
    }
    let others = match transport {
        Transport::Framed => "buffered (which Hive's metastore, Impala and HBase use) or sasl (HiveServer2)",
        Transport::Buffered => "framed (which non-blocking servers use) or sasl (HiveServer2)",
        _ => "framed or buffered",
    };
    let observed = match symptom {
        Symptom::Silent => "the server has never replied, so unless it is just slow it",
        _ => "the server never replied, so it",
    };
    Some(format!(
        "{observed} may not use the {transport} transport: set `transport` to {others}; \
         if that is right, check `protocol` (now {protocol}) and `tls`"
    ))
}
