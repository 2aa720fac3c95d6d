"""`tideweir bench` and the yardstick's `load`, in turn against the same server."""

import base64
import json
from collections.abc import Callable

from .harness import DEMO_IDL, PEERS, TIDEWEIR, Command, Figures, Server, medians, output, serving, tideweir_demo
from .page import Row, Rows, figure

SECONDS = 1
ARGUMENTS = {"echo:64": {"data": base64.b64encode(bytes(64)).decode()}, "block:2000": {"micros": 2000}}
RANKS = ("p50", "p99", "p999")

# The call, the connections, and the flag that both generators take.
Load = tuple[str, int, str]
LOADS: dict[str, Load] = {
    "16 connections, 64 deep": ("echo:64", 16, "--depth 64"),
    "64 connections, 1 deep": ("echo:64", 64, "--depth 1"),
    "1 connection, 1 deep": ("echo:64", 1, "--depth 1"),
    "50,000 calls a second": ("echo:64", 16, "--rate 50000"),
    "20,000 `block` calls of 2 ms a second, to `tideweir demo`": ("block:2000", 16, "--rate 20000"),
}


def beside_load(rounds: int) -> Rows:
    for label, work in LOADS.items():
        yield {"Load": label} | compare(work, rounds)


def compare(work: Load, rounds: int) -> Row:
    generators: dict[str, Callable[[Server, str, int, str], Figures]] = {"`load`": load, "`bench`": bench}
    with serving(PEERS["floor"] if work[0] == "echo:64" else tideweir_demo()) as server:
        of = medians(lambda generator: generator(server, *work), generators, rounds)
    if work[2].startswith("--rate"):
        return {who: " / ".join(f"{it[rank]:,.0f}" for rank in RANKS) + " µs" for who, it in of.items()}
    rates = {who: figure(it["calls/s"], "calls/s") for who, it in of.items()}
    return rates | {"Ratio": figure(of["`bench`"]["calls/s"] / of["`load`"]["calls/s"])}


def load(server: Server, call: str, connections: int, flag: str) -> Figures:
    report = server.load(f"--call {call} --conns {connections} {flag} --secs {SECONDS}")["calls"][0]
    return {"calls/s": report["served"] / SECONDS} | {rank: report[f"{rank}_us"] for rank in RANKS}


def bench(server: Server, call: str, connections: int, flag: str) -> Figures:
    command: Command = [TIDEWEIR, "bench", server.address, "--idl", DEMO_IDL]
    command += [call.partition(":")[0], json.dumps(ARGUMENTS[call])]
    command += f"--connections {connections} {flag} --duration {SECONDS}s --json".split()
    run = json.loads(output(command))["servers"][0]["runs"][0]
    return {"calls/s": run["served"] / SECONDS} | {rank: run["latency_us"][rank] for rank in RANKS}
