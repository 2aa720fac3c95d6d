"""Discovery against Debian's etcd-server."""

import contextlib
import queue
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

import harness
from command import Target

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


def example(*arguments: str) -> contextlib.AbstractContextManager[subprocess.Popen[str]]:
    """Watches the URL, or with an address after it, registers that."""
    return running(harness.program("etcd"), *arguments)


@contextlib.contextmanager
def running(*command: str | Path) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def watching(program: contextlib.AbstractContextManager[subprocess.Popen[str]]) -> Iterator[Expect]:
    """Gives a function that waits for the program to print a line that ends as given."""
    lines: queue.Queue[str] = queue.Queue()

    def expect(ending: str) -> None:
        # Less than the 30 s after which the list is read anyway, so this needs the watch to work.
        while not f"^{lines.get(timeout=25).strip()}".endswith(ending):
            pass

    with program as watcher:
        threading.Thread(target=lambda: [*map(lines.put, watcher.stdout or ())], daemon=True).start()
        yield expect


def test_servers_come_and_go(server: Path, tmp_path: Path) -> None:
    port = harness.free_port()
    # The first member is down.
    url = f"etcd://127.0.0.1:{harness.free_port()},127.0.0.1:{port}/services/calc"
    with etcd(server, port, tmp_path), watching(example(url)) as expect:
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
            expect = programs.enter_context(watching(example(url)))
            expect("no backend is listed in etcd under /calc/")
            programs.enter_context(example(url, "127.0.0.1:1"))
            expect("^127.0.0.1:1")
        expect("Connection refused (os error 111)")
        with etcd(server, port, tmp_path / "second"):
            expect("^127.0.0.1:1")


@pytest.mark.parametrize("options", [[], ["--share"]])
def test_the_proxy_follows_its_backends(server: Path, tmp_path: Path, options: list[str]) -> None:
    port = harness.free_port()
    url = f"etcd://127.0.0.1:{port}/demo"

    def demo_on(port: int) -> Target:
        return Target(harness.tideweir(), f"127.0.0.1:{port}", harness.DEMO_IDL)

    with etcd(server, port, tmp_path), harness.demo() as first, harness.demo() as second:
        # The count of notes tells the two apart.
        with demo_on(second).session() as call:
            assert [call("note"), call("notes")] == [None, 1]
        with harness.proxy("--backend", url, *options) as front:
            for notes, backend in enumerate([first, second]):
                with example(url, f"127.0.0.1:{backend}") as registration:
                    deadline = time.monotonic() + 25
                    while demo_on(front).call("notes") != notes:
                        assert time.monotonic() < deadline
                    registration.communicate()


def test_the_monitor_follows_its_targets(server: Path, tmp_path: Path) -> None:
    port = harness.free_port()
    url = f"etcd://127.0.0.1:{port}/demo"
    monitor = running(harness.tideweir(), "monitor", "--targets", url, "--interval", "200ms", "--timeout", "20s")
    with etcd(server, port, tmp_path), harness.demo() as demo, watching(example(url)) as listed:
        first, second = f"127.0.0.1:{demo}", f"127.0.0.1:{harness.free_port()}"
        with example(url, first):
            listed(first)
            with watching(monitor) as expect:
                expect(f"{first}  up  it answers, though it has no getStatus")
                with example(url, second):
                    expect(f"{second}  down  cannot connect: Connection refused (os error 111)")
