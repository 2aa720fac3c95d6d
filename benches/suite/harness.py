"""Runs a server on the first core and its load on the last, and reads CPU time and memory."""

import json
import os
import resource
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

Command = list[str | Path | int]
Figures = dict[str, float]
Subject = TypeVar("Subject")

ROOT = Path(__file__).resolve().parents[2]
BUILT = ROOT / "benches/target/release"
YARDSTICK = Path(os.environ.get("YARDSTICK_DIR", ROOT / "benches/target/yardstick")).absolute()
TIDEWEIR = Path(os.environ.get("TIDEWEIR", ROOT / "target/release/tideweir")).absolute()
DEMO_IDL = ROOT / "crates/tideweir-cli/demo.thrift"
BIN = YARDSTICK / "bin"
SERVER_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

# "{port}" stands for a free loopback port.
PEERS: dict[str, Command] = {
    "floor": [BIN / "floor", "{port}"],
    "volo": [BIN / "volo-server", "{port}", "ping-pong"],
    "volo-mux": [BIN / "volo-server", "{port}", "multiplex"],
    "apache-cpp": [BIN / "apache-cpp", "{port}", "0"],
    "apache-cpp-pool": [BIN / "apache-cpp", "{port}", "100"],
}


def tideweir_demo(*options: str) -> Command:
    return [TIDEWEIR, "demo", "--listen", "127.0.0.1:{port}", *options]


def program(*words: str | int) -> Command:
    """One of the clients in benches/programs."""
    return [BUILT / "programs", *words]


def program_server(*role: str) -> Command:
    return program("serve", "127.0.0.1:{port}", *role)


@dataclass
class Process:
    child: subprocess.Popen[bytes]

    def cpu_secs(self) -> float:
        """User and system time of all its threads, from the clock that `clock_getcpuclockid` would name."""
        return time.clock_gettime(~self.child.pid << 3 | 2)

    def memory_mib(self) -> float:
        """The most that was ever resident."""
        lines = Path(f"/proc/{self.child.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024

    def report(self) -> dict[str, Any]:
        """Waits for its next line of JSON."""
        if not (self.child.stdout and (line := self.child.stdout.readline())):
            raise RuntimeError(f"{self.child.args!r} ended without a report")
        return dict(json.loads(line))


@dataclass
class Server(Process):
    port: int

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def start_load(self, options: str) -> subprocess.Popen[bytes]:
        with pinned(LOAD_CORE):
            return subprocess.Popen([BIN / "load", str(self.port), *options.split()], stdout=subprocess.PIPE)

    def load(self, options: str) -> dict[str, Any]:
        """Runs the load generator to its end and adds the server's CPU seconds to its report."""
        before = self.cpu_secs()
        report: dict[str, Any] = json.loads(output([BIN / "load", self.port, *options.split()]))
        if any(call["wrong"] for call in report["calls"]):
            raise AssertionError(f"wrong replies: {report}")
        return report | {"cpu_secs": self.cpu_secs() - before}


Scenario = Callable[[Server], Figures]


def medians(run: Callable[[Subject], Figures], subjects: Mapping[str, Subject], rounds: int) -> dict[str, Figures]:
    """The subjects take turns, so that a drift in the machine's speed touches all alike."""
    runs = [{name: run(subject) for name, subject in subjects.items()} for _ in range(rounds)]
    return {name: {key: statistics.median(it[name][key] for it in runs) for key in runs[0][name]} for name in subjects}


def measure(scenario: Scenario, servers: Mapping[str, Command], rounds: int) -> dict[str, Figures]:
    """The medians of a scenario, on a new process of each server in each round."""

    def run(command: Command) -> Figures:
        with serving(command) as server:
            return scenario(server)

    return medians(run, servers, rounds)


@contextmanager
def serving(command: Command, core: int = SERVER_CORE, **pipes: Any) -> Iterator[Server]:
    """Runs `command`, with its address space capped at 12 GiB, from when it listens until the block ends."""
    port = free_port()
    capped: Command = ["prlimit", f"--as={12 << 30}", *on_port(command, port)]
    with tempfile.TemporaryFile() as log, started(capped, core, **{"stdout": log, "stderr": log} | pipes) as process:
        for _ in range(200):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.025)
        else:
            log.seek(0)
            raise RuntimeError(f"{command[0]} did not start listening: {log.read().decode(errors='replace')}")
        yield Server(process.child, port)


@contextmanager
def started(command: Command, core: int = LOAD_CORE, **pipes: Any) -> Iterator[Process]:
    """Runs `command` on one core until the block ends."""
    pipes.setdefault("stdout", subprocess.PIPE)
    with pinned(core):
        child = subprocess.Popen(list(map(str, command)), **pipes)
    try:
        yield Process(child)
    finally:
        child.kill()
        child.wait()


def output(command: Command, timeout: float = 60, **options: Any) -> str:
    """Runs `command` to its end on the load's core."""
    streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with pinned(LOAD_CORE):
        done = subprocess.run(list(map(str, command)), check=False, text=True, timeout=timeout, **streams)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed with status {done.returncode}: {done.stderr[-4000:]}")
    return str(done.stdout)


def cost(command: Command, **options: Any) -> Figures:
    """What it takes to run `command` to its end. GNU time reads the memory, which here would include Python's."""
    with tempfile.NamedTemporaryFile("r") as memory:
        start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        output(["time", "-f", "%M", "-o", memory.name, *command], timeout=600, **options)
        secs, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_secs = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return {"secs": secs, "cpu secs": cpu_secs, "peak MiB": int(memory.read()) / 1024}


@contextmanager
def pinned(core: int) -> Iterator[None]:
    """Holds this thread to one core. Processes that it starts meanwhile stay there."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def on_port(command: Command, port: int) -> Command:
    return [str(word).replace("{port}", str(port)) for word in command]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
