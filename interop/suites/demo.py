"""Apache's stock Python client calls `tideweir demo`: binary and compact, framed and unframed."""

from collections.abc import Iterator
from typing import Any

import pytest
from thrift.protocol import TBinaryProtocol, TCompactProtocol
from thrift.Thrift import TApplicationException, TMessageType
from thrift.transport import TSocket, TTransport

import harness

TRANSPORTS = {"framed": TTransport.TFramedTransport, "buffered": TTransport.TBufferedTransport}
PROTOCOLS = {
    "binary": TBinaryProtocol.TBinaryProtocolAccelerated,
    "compact": TCompactProtocol.TCompactProtocolAccelerated,
    "old-binary": lambda transport: TBinaryProtocol.TBinaryProtocol(transport, strictWrite=False),
}


@pytest.fixture(scope="module")
def port() -> Iterator[int]:
    with harness.demo() as port:
        yield port


@pytest.fixture(params=[f"{transport} {protocol}" for transport in TRANSPORTS for protocol in PROTOCOLS])
def protocol(request: pytest.FixtureRequest, port: int) -> Iterator[Any]:
    transport_name, protocol_name = request.param.split()
    connection = TSocket.TSocket("127.0.0.1", port)
    connection.setTimeout(60_000)
    connection.open()
    yield PROTOCOLS[protocol_name](TRANSPORTS[transport_name](connection))
    connection.close()


@pytest.fixture
def demo() -> Any:
    return harness.python_module(harness.DEMO_IDL, "demo.Demo")


@pytest.fixture
def client(demo: Any, protocol: Any) -> Any:
    return demo.Client(protocol)


def test_binary_values_of_any_size(client: Any) -> None:
    for size in [0, 1, 255, 70_000, 3_000_000]:
        data = (bytes(range(256)) * (size // 256 + 1))[:size]
        assert client.echo(data) == data
    assert len(client.blob(1 << 20)) == 1 << 20


def test_structs(demo: Any, client: Any) -> None:
    items = [
        demo.Item(-n, f"naïve {n} 🌊", n / 8, ["a", ""] * (n % 9), {"x": n, "y": -n}, b"\0\xff" if n % 2 else None)
        for n in range(2000)
    ]
    assert client.items(items) == items


def test_void_methods(client: Any) -> None:
    assert [client.pause(100), client.burn(100), client.block(100)] == [None] * 3


def test_declared_exception(demo: Any, client: Any) -> None:
    with pytest.raises(demo.Refused) as raised:
        client.fail("because")
    assert raised.value.reason == "because"
    assert client.echo(b"still open") == b"still open"


def test_oneway_runs_before_the_next_call(client: Any) -> None:
    before = client.notes()
    for _ in range(20):
        client.note("hello")
    assert client.notes() == before + 20


def test_unknown_method_keeps_the_connection(demo: Any, protocol: Any, client: Any) -> None:
    protocol.writeMessageBegin("__can__finagle__trace__v3__", TMessageType.CALL, 2**31 - 1)
    demo.echo_args(b"skipped").write(protocol)
    protocol.writeMessageEnd()
    protocol.trans.flush()

    assert protocol.readMessageBegin() == ("__can__finagle__trace__v3__", TMessageType.EXCEPTION, 2**31 - 1)
    exception = TApplicationException()
    exception.read(protocol)
    protocol.readMessageEnd()
    assert exception.type == TApplicationException.UNKNOWN_METHOD
    assert client.echo(b"still open") == b"still open"


def test_pipelined_calls_are_answered_in_order(client: Any) -> None:
    client.send_pause(20_000)
    for n in range(200):
        client.send_echo(b"%d" % n)
    client.recv_pause()
    assert [client.recv_echo() for _ in range(200)] == [b"%d" % n for n in range(200)]
