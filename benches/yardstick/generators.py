"""Runs `tideweir bench` and `load` in turn against the same server, and prints their medians side by side."""

import argparse
import base64
import json
import statistics
import subprocess
from pathlib import Path

from harness import LOAD_CORE, PEERS, Server, serving, tideweir_demo

IDL = Path(__file__).resolve().parent / "../../crates/tideweir-cli/demo.thrift"
SECONDS = 1
ARGUMENTS = {"echo:64": {"data": base64.b64encode(bytes(64)).decode()}, "block:2000": {"micros": 2000}}
COLUMNS = ["calls/s", "p50 us", "p99 us", "p99.9 us"]

# The call, the connections, and the flag that both generators take.
SCENARIOS = {
    "pipelined": ("echo:64", 16, "--depth 64"),
    "one-at-a-time": ("echo:64", 64, "--depth 1"),
    "one-connection": ("echo:64", 1, "--depth 1"),
    "fixed-rate": ("echo:64", 16, "--rate 50000"),
    "fixed-rate-2ms": ("block:2000", 16, "--rate 20000"),
}


def load(server: Server, call: str, connections: int, flag: str) -> list[float]:
    report = server.load(f"--call {call} --conns {connections} {flag} --secs {SECONDS}")["calls"][0]
    return [report["served"] / SECONDS, report["p50_us"], report["p99_us"], report["p999_us"]]


def bench(binary: str, server: Server, call: str, connections: int, flag: str) -> list[float]:
    command = ["taskset", "-c", str(LOAD_CORE), binary, "bench", f"127.0.0.1:{server.port}", "--idl", str(IDL)]
    command += [call.partition(":")[0], json.dumps(ARGUMENTS[call])]
    command += f"--connections {connections} {flag} --duration {SECONDS}s --json".split()
    run = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["servers"][0]["runs"][0]
    return [run["served"] / SECONDS, *(run["latency_us"][name] for name in ("p50", "p99", "p999"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tideweir", metavar="BINARY", help="a release build of the command")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for name, scenario in SCENARIOS.items():
        with serving(PEERS["floor"] if scenario[0] == "echo:64" else tideweir_demo(args.tideweir)) as server:
            rounds = [(load(server, *scenario), bench(args.tideweir, server, *scenario)) for _ in range(args.rounds)]
        print(name)
        for who, runs in zip(["load", "bench"], zip(*rounds, strict=True), strict=True):
            medians = zip(map(statistics.median, zip(*runs, strict=True)), COLUMNS, strict=True)
            print(f"  {who:8}" + "".join(f"{value:12,.0f} {column}" for value, column in medians), flush=True)


if __name__ == "__main__":
    main()
