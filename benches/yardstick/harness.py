"""Starts one server on the first core, loads it from the last, and reads its CPU time and memory."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = list[str | Path | int]

BIN = Path(os.environ.get("YARDSTICK_DIR", Path(tempfile.gettempdir()) / "yardstick")) / "bin"
SERVER_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

# "{port}" stands for a free loopback port.
PEERS: dict[str, Command] = {
    "floor": [BIN / "floor", "{port}"],
    "volo": [BIN / "volo-server", "{port}", "ping-pong"],
    "volo-mux": [BIN / "volo-server", "{port}", "multiplex"],
    "apache-cpp": [BIN / "apache-cpp", "{port}", "0"],
    "apache-cpp-pool": [BIN / "apache-cpp", "{port}", "100"],
}


def tideweir_demo(binary: str | Path, *options: str) -> Command:
    return [binary, "demo", "--listen", "127.0.0.1:{port}", *options]


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int

    def cpu_secs(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory_mib(self, key: str = "VmHWM") -> float:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024

    def start_load(self, options: str) -> subprocess.Popen[bytes]:
        command = ["taskset", "-c", str(LOAD_CORE), str(BIN / "load"), str(self.port), *options.split()]
        return subprocess.Popen(command, stdout=subprocess.PIPE)

    def load(self, options: str) -> dict[str, Any]:
        """Runs the load generator to its end and adds the server's CPU seconds to its report."""
        before = self.cpu_secs()
        report: dict[str, Any] = json.loads(self.start_load(options).communicate(timeout=60)[0])
        if any(call["wrong"] for call in report["calls"]):
            raise AssertionError(f"wrong replies: {report}")
        return report | {"cpu_secs": self.cpu_secs() - before}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def serving(command: Command, core: int = SERVER_CORE) -> Iterator[Server]:
    """Runs `command` on one core, with its address space capped at 12 GiB, until the block ends."""
    port = free_port()
    argv = ["prlimit", f"--as={12 << 30}", "taskset", "-c", str(core)]
    argv += [str(word).replace("{port}", str(port)) for word in command]
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        for _ in range(200):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.025)
        else:
            raise RuntimeError(f"{command[0]} did not start listening")
        yield Server(process, port)
    finally:
        process.kill()
        process.wait()
