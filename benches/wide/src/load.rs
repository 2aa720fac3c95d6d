//! The load under which all servers are timed: it sends a call that is encoded once, and checks each reply.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use anyhow::{Result, anyhow, bail, ensure};
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::client::Endpoint;
use tideweir::codec::{ClientCodec as _, Content, Envelope, Handshake};
use tideweir::net::Stream;
use tideweir_thrift::{Bytes, Call, ClientCodec, Transport};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::case::{Case, Place};
use crate::meter::{self, Meter};
use crate::ours;
use crate::samples::Exchange;

pub fn call(case: Case, place: &Place, meter: &'static Meter) -> Result<()> {
    let exchange = &*Box::leak(Box::new(Exchange::of(case.work)));
    let (name, arguments, result) = exchange.encode(case.protocol);
    let call = Call::new(name, case.protocol, arguments.into());
    let endpoint = Endpoint::from(place.address(&case));
    let (builder, options) = (ours::builder(&case, place)?, ours::options(&case, place)?);
    Case { threads: 1, ..case }.runtime()?.block_on(async {
        let mut connections = Vec::new();
        for _ in 0..case.callers {
            let (stream, codec) = (options.dial(&endpoint).await?, builder.codec(&endpoint));
            let (call, result) = (call.clone(), result.clone());
            let connection = Connection { stream, codec, input: ReadBuf::default(), case, exchange, result, meter };
            connections.push(connection.run(call));
        }
        meter::run_all(connections.into_iter()).await
    })
}

struct Connection {
    stream: Stream,
    codec: ClientCodec,
    input: ReadBuf,
    case: Case,
    exchange: &'static Exchange,
    /// The bytes of a right result.
    result: Bytes,
    meter: &'static Meter,
}

impl Connection {
    async fn run(mut self, call: Call) -> Result<()> {
        self.shake_hands().await?;
        let (mut request, mut out, mut wanted) = (WriteBuf::new(), WriteBuf::new(), self.case.depth);
        poll_fn(|cx| {
            loop {
                for _ in 0..wanted {
                    // HTTP's codec keeps count of its requests.
                    if request.is_empty() || self.case.transport == Transport::Http {
                        request.clear();
                        self.codec.encode(&call, Envelope::new(1), &mut request).map_err(|error| anyhow!(error))?;
                        request.freeze();
                    }
                    out.put_all(&request);
                }
                wanted = 0;
                while !out.is_empty() && out.poll_write(cx, &mut self.stream)?.is_ready() {}
                let _ = Pin::new(&mut self.stream).poll_flush(cx)?;
                match self.input.poll_read(cx, &mut self.stream)? {
                    Poll::Ready(0) => return Poll::Ready(Err(anyhow!("the server closed a connection"))),
                    Poll::Ready(_) => wanted = self.check_replies()?,
                    Poll::Pending => break self.input.shrink(),
                }
            }
            Poll::Pending
        })
        .await
    }

    async fn shake_hands(&mut self) -> Result<()> {
        let mut out = WriteBuf::new();
        while self.codec.handshake(&mut self.input, &mut out).map_err(|error| anyhow!(error))? != Handshake::Done {
            self.stream.write_all(&std::mem::take(&mut out).into_bytes()).await?;
            ensure!(poll_fn(|cx| self.input.poll_read(cx, &mut self.stream)).await? > 0, "the login was refused");
        }
        Ok(())
    }

    fn check_replies(&mut self) -> Result<usize> {
        let mut count = 0;
        while let Some(reply) = self.codec.decode(&mut self.input).map_err(|error| anyhow!(error))? {
            let Content::Response(reply) = reply.content else { bail!("a call was refused") };
            if let Some(exception) = reply.exception() {
                bail!(exception);
            }
            let is_same = reply.body == self.result;
            self.meter.count(is_same || self.exchange.is_right_page(self.case.protocol, &reply.body));
            if !is_same {
                self.result = Bytes::copy_from_slice(&reply.body);
            }
            count += 1;
        }
        Ok(count)
    }
}
