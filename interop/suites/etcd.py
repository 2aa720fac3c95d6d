"""Discovery against Debian's etcd-server."""

import contextlib
import queue
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

import harness

Expect = Callable[[str], None]


@pytest.fixture(scope="module")
def server() -> Path:
    return harness.unpack("etcd-server", "etcd")


def etcd(server: Path, port: int, data: Path) -> contextlib.AbstractContextManager[object]:
    clients, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{harness.free_port()}"
    settings = {
        "ETCD_DATA_DIR": str(data),
        "ETCD_LISTEN_CLIENT_URLS": clients,
        "ETCD_ADVERTISE_CLIENT_URLS": clients,
        "ETCD_LISTEN_PEER_URLS": peers,
        "ETCD_INITIAL_ADVERTISE_PEER_URLS": peers,
        "ETCD_INITIAL_CLUSTER": f"default={peers}",
    }
    return harness.serve(port, server, env=settings)


@contextlib.contextmanager
def example(*arguments: str) -> Iterator[subprocess.Popen[str]]:
    program = harness.cargo_build("etcd", "--package=tideweir", "--example=etcd", "--features=etcd")
    with subprocess.Popen([program, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def watching(url: str) -> Iterator[Expect]:
    """Gives a function that waits for the watcher to print a line that ends as given."""
    lines: queue.Queue[str] = queue.Queue()

    def expect(ending: str) -> None:
        # Less than the 30 s after which the list is read anyway, so this needs the watch to work.
        while not f"^{lines.get(timeout=25).strip()}".endswith(ending):
            pass

    with example(url) as watcher:
        threading.Thread(target=lambda: [*map(lines.put, watcher.stdout or ())], daemon=True).start()
        yield expect


def test_servers_come_and_go(server: Path, tmp_path: Path) -> None:
    port = harness.free_port()
    # The first member is down.
    url = f"etcd://127.0.0.1:{harness.free_port()},127.0.0.1:{port}/services/calc"
    with etcd(server, port, tmp_path), watching(url) as expect:
        expect("no backend is listed in etcd under /services/calc/")
        with example(url, "127.0.0.1:1"), example(f"{url}ulus", "127.0.0.1:9"):
            expect("^127.0.0.1:1")
            with example(url, "127.0.0.1:2") as leaving:
                expect("^127.0.0.1:1 127.0.0.1:2")
                leaving.communicate()
                assert leaving.returncode == 0
                expect("^127.0.0.1:1")
            with example(url, "127.0.0.1:3"):
                expect("^127.0.0.1:1 127.0.0.1:3")
            # That one was killed, so its lease runs out, while the first is kept alive.
            expect("^127.0.0.1:1")


def test_servers_register_again_after_etcd_loses_its_data(server: Path, tmp_path: Path) -> None:
    port = harness.free_port()
    url = f"etcd://127.0.0.1:{port}/calc"
    with contextlib.ExitStack() as programs:
        with etcd(server, port, tmp_path / "first"):
            expect = programs.enter_context(watching(url))
            expect("no backend is listed in etcd under /calc/")
            programs.enter_context(example(url, "127.0.0.1:1"))
            expect("^127.0.0.1:1")
        expect("Connection refused (os error 111)")
        with etcd(server, port, tmp_path / "second"):
            expect("^127.0.0.1:1")
