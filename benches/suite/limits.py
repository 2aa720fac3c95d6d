"""Scenarios that push tideweir against its own limits. The peers have none to compare."""

import socket
import struct
import time
from contextlib import ExitStack, suppress

from .harness import Figures, Scenario, Server


def overload_curve(server: Server) -> Figures:
    """The share of capacity that is answered within 100 ms, at several loads and in the second after the last."""
    capacity = rate(server, "--call burn:1000 --conns 4 --depth 4 --secs 2", "served")
    figures = {"capacity/s": capacity}
    for times in (2, 5, 10):
        timely = rate(server, f"--call burn:1000 --conns 100 --rate {capacity * times} --secs 4", "timely")
        figures[f"% at {times}x"] = 100 * timely / capacity
    after = server.load(f"--call burn:1000 --conns 100 --rate {capacity / 2} --secs 1")["calls"][0]
    return figures | {"refused after": after["refused"], "p99 ms after": after["p99_us"] / 1e3}


def batch(server: Server) -> Figures:
    """One client keeps 50,000 calls in flight."""
    capacity = rate(server, "--call burn:100 --conns 1 --depth 256 --secs 2", "served")
    report = server.load("--call burn:100 --conns 1 --depth 50000 --secs 3")
    call = report["calls"][0]
    share = 100 * call["served"] / report["secs"] / capacity
    return {"refused": call["refused"], "% of capacity": share, "peak MiB": server.memory_mib()}


def polite_beside(flood: str, call: str) -> Scenario:
    def run(server: Server) -> Figures:
        flooding = server.start_load(f"{flood} --secs 3.5")
        time.sleep(1)
        polite = server.load(f"--call {call} --conns 1 --rate 200 --secs 2")["calls"][0]
        flooding.communicate(timeout=60)
        return {"served": polite["served"], "p50 ms": polite["p50_us"] / 1e3, "p99 ms": polite["p99_us"] / 1e3}

    return run


def hoarders(server: Server) -> Figures:
    """600 clients ask for 1 MiB replies behind a call of two seconds, and never read."""
    return beside(server, 600, frame("pause", 2_000_000) + frame("blob", 1 << 20) * 8)


def half_sent(server: Server) -> Figures:
    """100 clients send half of a 15 MB message."""
    return beside(server, 100, struct.pack(">I", 15_000_000) + frame("echo", 0)[4:] + bytes(7_500_000))


def beside(server: Server, clients: int, sent: bytes) -> Figures:
    """Offers `sent` on each connection for six seconds, while new clients call 200 times a second."""
    with ExitStack() as stack:
        unsent = {}
        for _ in range(clients):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            client.setblocking(False)
            unsent[client] = memoryview(sent)
        reports = []
        for _ in range(12):
            for client, rest in unsent.items():
                with suppress(OSError):
                    while rest:
                        rest = unsent[client] = rest[client.send(rest) :]
            reports.append(server.load("--call echo:64 --conns 4 --rate 200 --secs 0.5"))
    served, timely = (sum(report["calls"][0][key] for report in reports) for key in ("served", "timely"))
    offered = served + sum(report["unanswered"] for report in reports)
    return {"peak MiB": server.memory_mib(), "% of others timely": 100 * timely / offered}


def rate(server: Server, options: str, count: str) -> float:
    report = server.load(options)
    return float(report["calls"][0][count] / report["secs"])


def frame(method: str, argument: int) -> bytes:
    message = struct.pack(f">II{len(method)}sIBHiB", 0x80010001, len(method), method.encode(), 0, 8, 1, argument, 0)
    return struct.pack(">I", len(message)) + message
