//! Bytes that other libraries wrote, which `interop/run record` keeps in `PEER.TRANSPORT.PROTOCOL.call` or `.reply`.
//!
//! A round trip through our own code would hide a mistake that is made both ways.

use std::fs;
use std::path::Path;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{ClientCodec as _, Content, Envelope, ServerCodec as _, testing};
use tideweir::{Connection, Context, Service};
use tideweir_interop::Handler;
use tideweir_interop::matrix::{MatrixService, SAMPLE, Sample};
use tideweir_thrift::protocol::{Reader, Type, Writer};
use tideweir_thrift::{
    Bytes, Call, Client, ClientCodec, Decode, DecodeError, Encode, Protocol, RequireSasl, ServerCodec, Transport,
};

#[tokio::test]
async fn calls_are_understood_under_every_split() {
    for recording in recordings("call") {
        let service = MatrixService::new(Handler::default());
        let guarded = RequireSasl::plain(MatrixService::new(Handler::default()), |user, _| user == "ada");
        let codec = || match recording.transport {
            Transport::Sasl => guarded.codec(&Connection::detached()),
            _ => service.codec(&Connection::detached()),
        };
        let request = recording.decode_under_every_split(codec, |codec: &mut ServerCodec, input| {
            let request = testing::decode(codec, input, &mut WriteBuf::new()).unwrap()?.request;
            Some((request.arguments().clone(), request))
        });
        assert_eq!((request.transport(), request.protocol()), (recording.transport, recording.protocol));
        // The handler throws unless it is given the sample.
        assert!(!service.call(&Context::detached(), request).await.is_error(), "{}", recording.name);
    }
}

#[test]
fn replies_are_understood_under_every_split() {
    for recording in recordings("reply") {
        let body = recording.decode_under_every_split(|| recording.client_codec(), reply_body);
        assert_eq!(recording.protocol.deserialize::<Holder<0>>(&body).unwrap().0, *SAMPLE, "{}", recording.name);
    }
}

/// C++ writes sets and maps in sorted order, and ours keep the order in which they were read.
#[test]
fn our_calls_are_those_of_the_cpp_library_byte_for_byte() {
    let plain = |recording: &Recording| !recording.transport.has_headers() && recording.protocol != Protocol::Json;
    let chosen = |recording: &Recording| recording.name.starts_with("cpp") && !recording.name.contains("old");
    let recordings: Vec<_> = recordings("call").into_iter().filter(plain).filter(chosen).collect();
    assert_eq!(recordings.len(), 2);
    for recording in recordings {
        let (protocol, mut out) = (recording.protocol, WriteBuf::new());
        let mut server = MatrixService::new(Handler::default()).codec(&Connection::detached());
        let theirs = server.decode(&mut ReadBuf::from(&recording.bytes[..]), &mut out).unwrap().unwrap().request;
        let arguments = protocol.serialize(&protocol.deserialize::<Holder<1>>(theirs.arguments()).unwrap());
        let call = Call::new("exchange", protocol, arguments.into());
        recording.client_codec().encode(&call, Envelope::new(0), &mut out).unwrap();
        assert_eq!(out.into_bytes(), recording.bytes, "{}", recording.name);
    }
}

fn reply_body(codec: &mut ClientCodec, input: &mut ReadBuf) -> Option<(Bytes, Bytes)> {
    let Content::Response(reply) = codec.decode(input).unwrap()?.content else { panic!("not a response") };
    Some((reply.body.clone(), reply.body))
}

struct Recording {
    name: String,
    transport: Transport,
    protocol: Protocol,
    bytes: Vec<u8>,
}

impl Recording {
    fn client_codec(&self) -> ClientCodec {
        Client::builder().transport(self.transport).codec(&"127.0.0.1:1".parse().unwrap())
    }

    /// `decode` gives the message's struct, which must be the same wherever the bytes are cut, and what to return.
    fn decode_under_every_split<C, T>(
        &self,
        codec: impl Fn() -> C,
        decode: impl Fn(&mut C, &mut ReadBuf) -> Option<(Bytes, T)>,
    ) -> T {
        let (expected, whole) = decode(&mut codec(), &mut ReadBuf::from(&self.bytes[..])).expect(&self.name);
        for at in 1..self.bytes.len() {
            let (mut codec, mut input) = (codec(), ReadBuf::from(&self.bytes[..at]));
            assert!(decode(&mut codec, &mut input).is_none(), "{} at {at}", self.name);
            input.extend(&self.bytes[at..]);
            assert!(decode(&mut codec, &mut input).unwrap().0 == expected && input.is_empty(), "{} at {at}", self.name);
        }
        whole
    }
}

fn recordings(kind: &str) -> Vec<Recording> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded")).unwrap();
    let paths =
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|found| found == kind));
    let recordings: Vec<_> = paths
        .map(|path| {
            let name = path.file_name().unwrap().to_str().unwrap().to_owned();
            let parts: Vec<&str> = name.split('.').collect();
            let transport = parts[1].replace("zlib", "header").parse().unwrap();
            let protocol = parts[2].trim_start_matches("old-").parse().unwrap();
            Recording { name, transport, protocol, bytes: fs::read(path).unwrap() }
        })
        .collect();
    assert!(recordings.len() > 20);
    recordings
}

/// The arguments or the result of `exchange`: a struct with the sample as field `ID`.
struct Holder<const ID: i16>(Sample);

impl<const ID: i16> Encode for Holder<ID> {
    const TYPE: Type = Type::Struct;

    fn encode<W: Writer>(&self, writer: &mut W) {
        writer.write_struct().field(ID, &self.0).finish();
    }
}

impl<const ID: i16> Decode for Holder<ID> {
    fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError> {
        let mut sample = None;
        reader.read_struct("Holder", |reader, field| {
            assert_eq!(field.id, ID);
            reader.read_field(field, &mut sample)
        })?;
        Ok(Self(sample.unwrap()))
    }
}
