"""What the matrix does not reach, against Apache's libraries: TLS, headers, uuid, limits and wrong settings."""

import contextlib
import subprocess
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from thrift.protocol import TBinaryProtocol, TCompactProtocol, THeaderProtocol, TJSONProtocol
from thrift.Thrift import TApplicationException, TMessageType, TType
from thrift.transport import THeaderTransport, TSocket, TTransport

import harness
import peers
from peers import pairs


@pytest.fixture
def tls(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    harness.apt("openssl")
    new = "openssl req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    leaf = (
        "-CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    )
    for name, options in [("authority", "-addext keyUsage=keyCertSign"), ("server", leaf), ("client", leaf)]:
        harness.run(*f"{new} -subj /CN={name} -out {name}.pem -keyout {name}.key {options}".split(), cwd=tmp_path)
    monkeypatch.setenv("PEER_TLS", str(tmp_path))
    return tmp_path


@pytest.mark.usefixtures("tls")
@pytest.mark.parametrize("settings", ["framed binary", "buffered compact", "header compact", "sasl binary"])
def test_python_calls_tideweir_with_mutual_tls(settings: str) -> None:
    pairs.peer_calls_tideweir("python", settings)


@pytest.mark.usefixtures("tls")
@pytest.mark.parametrize("settings", ["framed binary", "buffered compact"])
def test_tideweir_calls_python_with_mutual_tls(settings: str) -> None:
    pairs.tideweir_calls_peer("python", settings)


@contextlib.contextmanager
def connect(settings: str) -> Iterator[Any]:
    with peers.tideweir().serve(settings) as port, contextlib.closing(TSocket.TSocket("127.0.0.1", port)) as socket:
        socket.open()
        yield socket


def matrix(protocol: Any) -> Any:
    return harness.python_module(peers.IDL, "matrix.Matrix").Client(protocol)


def test_headers_and_a_deadline_are_carried_both_ways() -> None:
    with connect("header binary") as socket:
        protocol = THeaderProtocol.THeaderProtocol(socket, [THeaderTransport.THeaderClientType.HEADERS])
        protocol.set_header(b"RPC_TRANSIT_question", b"\0why\xff")
        protocol.set_header(b"client_timeout", b"60000")
        matrix(protocol).exchange(harness.python_module(peers.IDL, "matrix.constants").SAMPLE)
        assert protocol.get_headers() == {b"RPC_BACKWARD_answer": b"\0why\xff", b"RPC_BACKWARD_deadline": b"seen"}


@pytest.mark.parametrize("transport", [TTransport.TFramedTransport, TTransport.TBufferedTransport])
def test_a_blocking_client_reads_why_its_call_was_too_large(transport: Any) -> None:
    with connect("framed binary") as socket, pytest.raises(TApplicationException, match="limit of 104857600 bytes"):
        matrix(TBinaryProtocol.TBinaryProtocol(transport(socket))).reverse(bytes(101 << 20))


@pytest.mark.parametrize(
    "kind", [TBinaryProtocol.TBinaryProtocol, TCompactProtocol.TCompactProtocol, TJSONProtocol.TJSONProtocol]
)
def test_uuids_keep_their_byte_order(kind: Any) -> None:
    """The calls are written out, since Debian's compiler is older than the type."""
    ids = [uuid.UUID("00112233-4455-6677-8899-aabbccddeeff"), uuid.UUID(int=0)]

    @contextlib.contextmanager
    def call(method: str, argument: int, result: int) -> Iterator[None]:
        wire.writeMessageBegin(f"Uuids:{method}", TMessageType.CALL, 1)
        wire.writeStructBegin("arguments")
        wire.writeFieldBegin("argument", argument, 1)
        yield
        for end in [wire.writeFieldEnd, wire.writeFieldStop, wire.writeStructEnd, wire.writeMessageEnd]:
            end()
        wire.trans.flush()
        assert wire.readMessageBegin() == (method, TMessageType.REPLY, 1)
        wire.readStructBegin()
        assert wire.readFieldBegin()[1:] == (result, 0)

    with connect("framed binary multiplexed") as socket:
        wire = kind(TTransport.TFramedTransport(socket))
        with call("format", TType.LIST, TType.STRING):
            wire.writeListBegin(TType.UUID, len(ids))
            for each in ids:
                wire.writeUuid(each)
            wire.writeListEnd()
        assert wire.readString() == f"{ids[0]} {ids[1]}"

        wire = kind(TTransport.TFramedTransport(socket))
        with call("parse", TType.STRING, TType.UUID):
            wire.writeString(str(ids[0]))
        assert wire.readUuid() == ids[0]


@pytest.mark.parametrize(
    ("server", "ours", "hint"),
    [
        ("framed binary", "buffered binary", "set `transport` to framed"),
        ("nonblocking binary", "buffered binary", "set `transport` to framed"),
        ("buffered compact", "framed compact", "set `transport` to buffered"),
        ("framed compact", "framed binary", "check `protocol`"),
    ],
)
def test_a_wrong_setting_is_named(server: str, ours: str, hint: str) -> None:
    with peers.cpp().serve(server) as port:
        command = [str(word) for word in [*peers.tideweir().command, "client", port, *ours.split()]]
        assert hint in subprocess.run(command, capture_output=True, text=True, check=False).stderr
