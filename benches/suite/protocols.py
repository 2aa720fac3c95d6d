"""HTTP beside hyper, the kv example beside Redis, streaming and broadcast."""

import re
from functools import partial
from pathlib import Path

from .harness import BUILT, Command, Figures, Server, measure, output, program, program_server, serving, started
from .page import Rows, figure, times

REDIS_COMMANDS = 1_280_000
# Each GET finds what the SET before it stored.
REDIS_TESTS = {
    "`SET`, one key": "-t set",
    "`GET`, one key": "-t get",
    "`SET`, 100,000 keys of 100 bytes": "-t set -r 100000 -d 100",
    "`GET`, the same": "-t get -r 100000 -d 100",
}


def http(rounds: int) -> Rows:
    roles = {"tideweir": "http", "hyper with `pipeline_flush`": "hyper", "hyper without": "hyper-unflushed"}
    for label, path in [("a constant reply", "/"), ("waits 1 ms", "/wait")]:
        of = measure(partial(wrk, path), {who: program_server(role) for who, role in roles.items()}, rounds)
        ours, *peers = (figures["rate"] for figures in of.values())
        cells = {who: f"{figure(it['rate'])}/s, {figure(it['cpu us'], 'µs')}" for who, it in of.items()}
        yield {"Handler": label} | cells | {"Lead": times(ours / max(peers))}


def wrk(path: str, server: Server) -> Figures:
    before, script = server.cpu_secs(), Path(__file__).with_name("pipeline.lua")
    report = output(["wrk", "-t1", "-c64", "-d2s", "-s", script, f"http://{server.address}{path}"])
    counts = re.search(r"(\d+) requests in.*Requests/sec:\s*(\S+)", report, re.DOTALL)
    if not counts or "Non-2xx" in report or "Socket errors" in report:
        raise AssertionError(report)
    return {"rate": float(counts[2]), "cpu us": (server.cpu_secs() - before) * 1e6 / int(counts[1])}


def redis(rounds: int) -> Rows:
    servers: dict[str, Command] = {
        "kv": [BUILT / "kv", "127.0.0.1:{port}"],
        "Redis": ["redis-server", "--bind", "127.0.0.1", "--port", "{port}", "--save", ""],
    }
    of = measure(redis_benchmark, servers, rounds)
    for test in REDIS_TESTS:
        cells = {who: figure(nanos[test], "ns") for who, nanos in of.items()}
        yield {"Command": test} | cells | {"Lead": times(of["Redis"][test] / of["kv"][test])}


def redis_benchmark(server: Server) -> Figures:
    nanos = {}
    for test, options in REDIS_TESTS.items():
        before = server.cpu_secs()
        output(
            ["redis-benchmark", "-h", "127.0.0.1", "-p", server.port, "-P", 64, "-n", REDIS_COMMANDS, *options.split()]
        )
        nanos[test] = (server.cpu_secs() - before) * 1e9 / REDIS_COMMANDS
    return nanos


def stream(_rounds: int) -> Rows:
    with serving(program_server("stream")) as server, started(program("read-stream", server.address)) as reader:
        for _ in range(3):
            yield {
                "Streamed": f"{reader.report()['bytes'] / 1e9:g} GB",
                "Server's peak memory": figure(server.memory_mib(), "MiB"),
                "Client's": figure(reader.memory_mib(), "MiB"),
            }


def broadcast(_rounds: int) -> Rows:
    for label, policy, deaf, gap_millis in [
        ("as fast as they are taken; all read", "skip", 0, 0),
        ("50 a second; all read", "skip", 0, 20),
        ("50 a second; 10 never read, with `Slow::Skip`", "skip", 10, 20),
        ("the same with `Slow::Close`", "close", 10, 20),
    ]:
        with (
            serving(program_server(policy)) as server,
            started(program("publish", server.address, deaf, gap_millis)) as client,
        ):
            report = client.report()
            yield {
                "Messages": label,
                "Delivered": figure(report["rate"], "a second"),
                "Delay: p50 / p99 / most": " / ".join(figure(report[f"{it}_ms"]) for it in ("p50", "p99", "max"))
                + " ms",
                "Peak memory": figure(server.memory_mib(), "MiB"),
            }
