"""What each server is put through, and the figures that come out."""

import statistics
import subprocess
import time
from collections.abc import Callable

from harness import BIN, LOAD_CORE, Command, Server, serving

Figures = dict[str, float]


def speed(options: str) -> Callable[[Server], Figures]:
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


def client_rate(command: Command, server: Server) -> float:
    """Runs a client that prints its calls a second last; "{port}" stands for the server's."""
    argv = ["taskset", "-c", str(LOAD_CORE), *(str(word).replace("{port}", str(server.port)) for word in command)]
    return float(subprocess.run(argv, capture_output=True, check=True, timeout=30).stdout.split()[-1])


def volo_client(mode: str, tasks: int) -> Command:
    return [BIN / "volo-client", "{port}", mode, tasks]


def measure(scenario: Callable[[Server], Figures], servers: dict[str, Command], rounds: int) -> dict[str, Figures]:
    runs: dict[str, list[Figures]] = {name: [] for name in servers}
    for _ in range(rounds):
        for name, command in servers.items():
            with serving(command) as server:
                runs[name].append(scenario(server))
    return {name: {key: statistics.median(run[key] for run in rs) for key in rs[0]} for name, rs in runs.items()}
