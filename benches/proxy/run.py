#!/usr/bin/env python3
"""Calls Apache's C++ server directly and through `tideweir proxy --share`. Run benches/yardstick/build first."""

import argparse
import importlib
import statistics
import sys
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "yardstick"))
harness, proxies = map(importlib.import_module, ["harness", "proxies"])

# TNonblockingServer with 100 workers. It runs one call at a time for each connection.
APACHE = harness.PEERS["apache-cpp-pool"]


def timely_rate(report: Any) -> float:
    return float(report["calls"][0]["timely"] / report["secs"])


def overload(binary: str) -> None:
    limits = ["--share", "--max-in-flight", "4", "--max-wait", "50ms"]
    with harness.serving(APACHE) as server:
        capacity = timely_rate(server.load("--call burn:1000 --conns 4 --secs 1"))
        excess = f"--call burn:1000 --conns 100 --rate {5 * capacity:.0f} --secs 3 --slo-ms 100"
        with harness.serving(proxies.tideweir(binary, server.port, *limits), core=harness.LOAD_CORE) as proxy:
            proxied = timely_rate(proxy.load(excess))
        direct = timely_rate(server.load(excess))
    shares = f"directly {direct / capacity:.1%}, through the proxy {proxied / capacity:.1%}"
    print(f"offered 5 times its {capacity:.0f} calls a second, in time: {shares}", flush=True)


def slow_calls(binary: str, micros: int) -> None:
    """The proxy shares the server's core, since the generator never gives up its own."""
    mix = f"--call pause:{micros}:99 --call pause:{45 * micros}:1 --conns 16 --secs 2"
    with harness.serving(APACHE) as server, harness.serving(proxies.tideweir(binary, server.port, "--share")) as proxy:
        proxy.load(mix)
        rounds = [[target.load(mix)["calls"][0]["p99_us"] / 1e3 for target in (server, proxy)] for _ in range(3)]
    direct, proxied = map(statistics.median, zip(*rounds, strict=True))
    print(f"p99 of {micros / 1e3} ms calls: directly {direct:.2f} ms, through the proxy {proxied:.2f} ms", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tideweir", help="a release build of the command")
    command = parser.parse_args().tideweir
    overload(command)
    slow_calls(command, 10_000)
    slow_calls(command, 1_000)
