"""`tideweir call`, `bench` and `monitor` against Apache's servers."""

import base64
import threading
from typing import Any

import pytest
from thrift.protocol import TBinaryProtocol
from thrift.server import THttpServer

import harness
import peers
from command import Target
from peers import pairs


def target(port: int, settings: str) -> Target:
    transport, protocol, *multiplexed = pairs.ours(settings).split()
    flags = ["--transport=header", "--zlib"] if transport == "zlib" else [f"--transport={transport}"]
    flags += [f"--protocol={protocol}", *(["--service=Matrix"] if multiplexed else [])]
    return Target(harness.tideweir(), f"127.0.0.1:{port}", peers.IDL, flags)


@pytest.mark.parametrize(("peer", "settings"), [*pairs.cases(pairs.SERVERS, "cpp"), ("python", "zlib compact")])
def test_every_transport_and_protocol(peer: str, settings: str) -> None:
    with pairs.peer(peer).serve(settings) as port:
        server = target(port, settings)
        with server.session() as call:
            assert call("subtract", minuend=2**62 + 1, subtrahend=-5) == 2**62 + 6
            assert base64.b64decode(call("reverse", data=base64.b64encode(b"\0\xfe\xff").decode())) == b"\xff\xfe\0"
            assert call("fail", how=1)["value"]["code"] == 1001
            assert call("fail", how=3).keys() == {"error"}
            assert [call("note", text="ebb"), call("last_note")] == [None, "ebb"]
        server.bench(50, "ping")
        assert server.probe()["reason"] == "it answers, though it has no getStatus"


def test_an_http_server_that_closes_after_each_call() -> None:
    class Handler:
        def subtract(self, minuend: int, subtrahend: int) -> int:
            return minuend - subtrahend

    matrix: Any = harness.python_module(peers.IDL, "matrix.Matrix")
    protocol = TBinaryProtocol.TBinaryProtocolFactory()
    with THttpServer.THttpServer(matrix.Processor(Handler()), ("127.0.0.1", 0), protocol).httpd as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        server = target(http.server_port, "http binary")
        with server.session() as call:
            assert [call("subtract", minuend=n, subtrahend=1) for n in range(3)] == [-1, 0, 1]
        server.bench(50, "subtract", minuend=2, subtrahend=1)
        http.shutdown()
