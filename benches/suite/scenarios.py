"""What each server is put through, and the figures that come out."""

import time

from .harness import Figures, Scenario, Server


def speed(options: str) -> Scenario:
    def run(server: Server) -> Figures:
        server.load(f"{options} --secs 0.2")
        report = server.load(f"{options} --secs 1.5")
        served = report["calls"][0]["served"]
        return {"calls/s": served / report["secs"], "cpu us/call": report["cpu_secs"] * 1e6 / max(served, 1)}

    return run


def slow_backend(server: Server) -> Figures:
    """Calls wait 100 ms and one in a hundred waits 5 s; 20,000 a second arrive on 500 connections."""
    report = server.load("--call pause:100000:99 --call pause:5000000:1 --conns 500 --rate 20000 --secs 4 --slo-ms 150")
    return {"timely/s": report["calls"][0]["timely"] / report["secs"]}


def overload(server: Server) -> Figures:
    """The server's core can do 1,000 calls a second and is offered 5,000."""
    report = server.load("--call burn:1000 --conns 100 --rate 5000 --secs 5 --slo-ms 100")
    call = report["calls"][0]
    return {
        "timely/s": call["timely"] / report["secs"],
        "p99 ms": call["p99_us"] / 1e3,
        "peak MiB": server.memory_mib(),
    }


def deaf_clients(server: Server) -> Figures:
    """200 connections ask for 64 KiB replies and never read them, beside four that behave."""
    deaf = server.start_load("--call blob:65536 --conns 200 --rate 20000 --secs 3 --deaf")
    time.sleep(1.5)
    report = server.load("--call echo:64 --conns 4 --rate 1000 --secs 1")
    deaf.communicate(timeout=60)
    return {"others timely/s": report["calls"][0]["timely"] / report["secs"], "peak MiB": server.memory_mib()}


def idle(server: Server) -> Figures:
    """10,000 connections make one call each and stay."""
    before = server.memory_mib()
    report = server.load("--call echo:64 --conns 10000 --rate 10000 --secs 1.05")
    return {"served": report["calls"][0]["served"], "KiB/conn": (server.memory_mib() - before) * 1024 / 10000}


PIPELINED = speed("--call echo:64 --conns 16 --depth 64")
ONE_AT_A_TIME = speed("--call echo:64 --conns 64 --depth 1")
STRUCTS = speed("--call items:100 --conns 16 --depth 4")
LARGE = speed("--call echo:1048576 --conns 4 --depth 2")
POOLED = speed("--call block:0 --conns 16 --depth 64")
