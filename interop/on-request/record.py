"""Records the peers' bytes for `cargo test`: each one's call of `exchange`, and each one's reply to ours."""

import contextlib
import select
import socket
import threading
from collections.abc import Iterator

import pytest

from peers import HERE, pairs, tideweir

RECORDED = HERE / "tideweir/tests/recorded"
# Few others differ from these by more than a frame's length.
CHOSEN = ["buffered binary", "framed compact", "buffered json", "buffered old-binary", *pairs.HEADER, "zlib compact"]
CHOSEN += ["ttheader binary", "sasl binary"]
# Shorter than the sample in any form, and longer than a SASL exchange.
SHORTEST = 200


def chosen(table: dict[str, list[str]]) -> list[tuple[str, str]]:
    return [(peer, settings) for peer, settings in pairs.cases(table, *table) if settings in CHOSEN]


@pytest.mark.parametrize(("peer", "settings"), chosen(pairs.CLIENTS))
def test_record_call(peer: str, settings: str) -> None:
    with tideweir().serve(pairs.ours(settings)) as port, tap(port) as (tapped, call, _):
        pairs.peer(peer).call(tapped, settings)
    save(peer, settings, "call", call)


@pytest.mark.parametrize(("peer", "settings"), chosen(pairs.SERVERS))
def test_record_reply(peer: str, settings: str) -> None:
    with pairs.peer(peer).serve(settings) as port, tap(port) as (tapped, _, reply):
        tideweir().call(tapped, pairs.ours(settings))
    save(peer, settings, "reply", reply)


def save(peer: str, settings: str, kind: str, data: bytearray) -> None:
    assert len(data) > SHORTEST
    RECORDED.mkdir(exist_ok=True)
    (RECORDED / ".".join([peer, *settings.split(), kind])).write_bytes(data)


@contextlib.contextmanager
def tap(port: int) -> Iterator[tuple[int, bytearray, bytearray]]:
    """Relays connections to `port`. It keeps the first call, with what opens its connection, and the first reply."""
    call, reply, finished = bytearray(), bytearray(), threading.Event()

    def relay(client: socket.socket) -> None:
        with client, socket.create_connection(("127.0.0.1", port)) as server, contextlib.suppress(ConnectionError):
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                if source is client and len(reply) > SHORTEST:
                    finished.set()
                if not finished.is_set():
                    (call if source is client else reply).extend(data)
                (server if source is client else client).sendall(data)

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=relay, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1], call, reply
