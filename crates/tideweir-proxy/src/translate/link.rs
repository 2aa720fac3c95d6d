use std::sync::Arc;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::client::Tunnel;
use tideweir::codec::ProtocolError;
use tideweir_thrift::{ClientCodec, Transport};

use crate::group::Group;

/// The connection to one group.
pub struct Link {
    pub group: Arc<Group>,
    pub tunnel: Tunnel,
    pub codec: ClientCodec,
    pub input: ReadBuf,
    pub output: WriteBuf,
    /// Decoding stopped early, so `input` may hold whole replies.
    pub is_interrupted: bool,
    pub ended: bool,
}

impl Link {
    pub async fn open(group: &Arc<Group>, clients_transport: Transport) -> Result<Self, ProtocolError> {
        let transport = group.transport.unwrap_or(clients_transport);
        if transport == Transport::Sasl {
            return Err("its route leads to a server that wants SASL, and the client does not use that".into());
        }
        let tunnel = group.client.tunnel().await?;
        let codec = group.builder.clone().transport(transport).in_order().codec(tunnel.endpoint());
        let (input, output) = Default::default();
        Ok(Self { group: group.clone(), tunnel, codec, input, output, is_interrupted: false, ended: false })
    }
}
