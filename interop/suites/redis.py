"""Redis's own tools drive the `kv` example, and the example's client drives a real redis-server."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

import harness

SCRIPT = [
    "PING",
    "PING hello",
    "GET a",
    'SET a "two words\\r\\n\\x00"',
    "get a",
    "INCR a",
    'SET "" ""',
    'GET ""',
    "INCR n",
    "INCR n",
    "GET n",
    "DEL a n missing",
    "DEL a",
    "GET",
    "PUBLISH nobody hello",
]


@pytest.fixture
def kv() -> Iterator[int]:
    harness.apt("redis-tools")
    program, port = harness.program("kv"), harness.free_port()
    with harness.serve(port, program, f"127.0.0.1:{port}"):
        yield port


@pytest.fixture
def redis(tmp_path: Path) -> Iterator[int]:
    harness.apt("redis-tools")
    # Debian's redis-server package would start a service. It is only a link to this program, which goes by its name.
    program, port = tmp_path / "redis-server", harness.free_port()
    program.symlink_to("/usr/bin/redis-check-rdb")
    with harness.serve(port, program, "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", tmp_path):
        yield port


def cli(port: int, *arguments: str, stdin: bytes = b"") -> bytes:
    command = ["redis-cli", "-h", "127.0.0.1", "-p", str(port), *arguments]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, timeout=120, check=True).stdout


@contextlib.contextmanager
def lines_of(*command: str | int | Path) -> Iterator[Iterator[str]]:
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield (line.rstrip("\n") for line in process.stdout)
        finally:
            process.kill()


def test_redis_cli_hears_the_same_from_both_servers(kv: int, redis: int) -> None:
    ours, theirs = (cli(port, "--no-raw", stdin="\n".join(SCRIPT).encode()) for port in (kv, redis))
    assert ours == theirs
    assert len(ours.splitlines()) == len(SCRIPT)


def test_redis_cli_stores_a_large_value_and_pipes_commands(kv: int) -> None:
    value = bytes(range(256)) * 20_000
    assert cli(kv, "-x", "SET", "large", stdin=value) == b"OK\n"
    assert cli(kv, "--raw", "GET", "large") == value + b"\n"
    assert b"errors: 0, replies: 50000" in cli(kv, "--pipe", stdin=b"INCR n\r\n" * 50_000)
    assert cli(kv, "GET", "n") == b"50000\n"


def test_redis_cli_subscribes(kv: int) -> None:
    with lines_of("stdbuf", "-oL", "redis-cli", "-h", "127.0.0.1", "-p", kv, "--csv", "SUBSCRIBE", "a", "b") as lines:
        events = (line for line in lines if line.startswith('"'))
        assert [next(events), next(events)] == ['"subscribe","a",1', '"subscribe","b",2']
        assert cli(kv, "PUBLISH", "b", "high tide") == b"1\n"
        assert next(events) == '"message","b","high tide"'


@pytest.mark.parametrize("depth", [1, 64])
def test_redis_benchmark(kv: int, depth: int) -> None:
    options = ["-c", "10", "-n", "6400", "-P", str(depth), "-t", "ping,set,get,incr", "--csv"]
    rows = harness.run("redis-benchmark", "-h", "127.0.0.1", "-p", kv, *options).splitlines()
    assert [row.split(",")[0] for row in rows[-5:]] == ['"PING_INLINE"', '"PING_MBULK"', '"SET"', '"GET"', '"INCR"']
    assert int(cli(kv, "GET", "counter:__rand_int__")) >= 6400


def test_our_client_pipelines_to_redis(redis: int) -> None:
    commands = "SET a ebb , GET a , GET b , INCR a , RPUSH l x y , LRANGE l 0 -1 , BLPOP none 0.01"
    client, words = harness.program("kv-client"), commands.split()
    replies = harness.run(client, f"127.0.0.1:{redis}", *words, *[",", "INCR", "n"] * 3000).splitlines()
    assert replies[:7] == [
        "OK",
        '"ebb"',
        "nil",
        "ERR value is not an integer or out of range",
        "2",
        '["x", "y"]',
        "nil",
    ]
    assert replies[7:] == [str(n + 1) for n in range(3000)]


def test_our_client_subscribes_to_redis(redis: int) -> None:
    with lines_of(harness.program("kv-client"), f"127.0.0.1:{redis}", "SUBSCRIBE", "a", "b") as lines:
        assert next(lines) == '["subscribe", "b", 2]'
        cli(redis, stdin=b"".join(b"PUBLISH a %d\n" % n for n in range(500)))
        assert [next(lines) for _ in range(500)] == [f'["message", "a", "{n}"]' for n in range(500)]
