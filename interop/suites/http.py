"""Thrift over HTTP: Apache's Python client and curl call `tideweir demo`, and `tideweir call` calls Apache's server."""

import base64
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from thrift.protocol import TBinaryProtocol, TCompactProtocol, TJSONProtocol
from thrift.server import THttpServer
from thrift.transport import THttpClient

import harness

PROTOCOLS = {
    "binary": TBinaryProtocol.TBinaryProtocolFactory(),
    "compact": TCompactProtocol.TCompactProtocolFactory(),
    "json": TJSONProtocol.TJSONProtocolFactory(),
}
ECHO = '[1,"echo",1,7,{"1":{"str":"ZWJi"}}]'
ECHOED = '[1,"echo",2,7,{"0":{"str":"ZWJi"}}]'


@pytest.fixture(scope="module")
def url() -> Iterator[str]:
    with harness.demo() as port:
        yield f"http://127.0.0.1:{port}/demo"


@pytest.fixture
def demo() -> Any:
    return harness.python_module(harness.DEMO_IDL, "demo.Demo")


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("no_proxy", "*")


def curl(*arguments: str) -> str:
    harness.apt("curl")
    return harness.run("curl", "--silent", "--show-error", *arguments)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_apaches_client(url: str, demo: Any, protocol: str) -> None:
    client = demo.Client(PROTOCOLS[protocol].getProtocol(THttpClient.THttpClient(url)))
    for size in [0, 1, 70_000]:
        client.note("a oneway call does not disturb the next")
        assert client.echo(b"\xff" * size) == b"\xff" * size
    with pytest.raises(demo.Refused) as raised:
        client.fail("because")
    assert raised.value.reason == "because"
    assert client.notes() >= 3


@pytest.mark.parametrize("option", ["--http1.1", "--http1.0", "--http2", "-HTransfer-Encoding: chunked"])
def test_curl(url: str, option: str) -> None:
    assert curl(option, "--data", ECHO, url) == ECHOED


def test_curl_keeps_its_connection_after_a_oneway_call(url: str) -> None:
    report = ["--write-out", " %{http_code} %{num_connects}\n"]
    note = '[1,"note",4,1,{"1":{"str":"hello"}}]'
    assert curl(*report, "--data", note, url, "--next", *report, "--data", ECHO, url) == f" 200 1\n{ECHOED} 200 0\n"


def test_curl_waits_for_100_continue(url: str, tmp_path: Path) -> None:
    data = base64.b64encode(b"ebb" * 1_000_000).decode()
    (tmp_path / "call").write_text(ECHO.replace("ZWJi", data))
    response = curl("--include", "--header", "Expect: 100-continue", "--data-binary", f"@{tmp_path}/call", url)
    assert response.startswith("HTTP/1.1 100 Continue\n\nHTTP/1.1 200 OK\n")
    assert response.endswith(ECHOED.replace("ZWJi", data))


def test_curl_is_told_what_is_wrong(url: str) -> None:
    assert curl("--write-out", "%{http_code}", url) == "this is a Thrift server: POST a call to it\n405"
    assert curl("--write-out", "%{http_code}", "--header", "Host:", "--data", ECHO, url) == "it has no Host\n400"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_apaches_server(demo: Any, protocol: str) -> None:
    notes: list[str] = []

    class Handler:
        def echo(self, data: bytes) -> bytes:
            return data

        def note(self, text: str) -> None:
            notes.append(text)

    server = THttpServer.THttpServer(demo.Processor(Handler()), ("127.0.0.1", 0), PROTOCOLS[protocol]).httpd
    threading.Thread(target=server.serve_forever, daemon=True).start()
    call = [str(harness.tideweir()), "call", f"http://127.0.0.1:{server.server_port}/", "--protocol", protocol]
    try:
        harness.run(*call, "note", '{"text": "hello"}', "--idl", harness.DEMO_IDL)
        assert json.loads(harness.run(*call, "echo", '{"data": "ZWJi"}', "--idl", harness.DEMO_IDL)) == "ZWJi"
        assert notes == ["hello"]
    finally:
        server.shutdown()
        server.server_close()
