"""What the figures were measured on, and beside."""

import os
import platform
import re
import tomllib
from pathlib import Path

from .harness import ROOT, output
from .page import Rows
from .proxies import ENVOY


def versions(_rounds: int) -> Rows:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = tomllib.loads((ROOT / "benches/Cargo.lock").read_text())["package"]
    locked = {package["name"]: package["version"] for package in packages}
    crates = [f"{name} {locked[name]}" for name in ("volo-thrift", "pilota", "thrift", "hyper")]
    programs = {"Apache Thrift": "thrift --version", "HAProxy": "haproxy -v", "Redis": "redis-server --version"}
    peers = [f"{name} {version(*command.split())}" for name, command in programs.items()]
    yield {
        "Machine": f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}",
        "System": f"Linux {platform.release().partition('-')[0]}, Rust {version('rustc', '--version')}",
        "Crates": ", ".join(crates),
        "Programs": ", ".join([*peers, f"Envoy {version(ENVOY, '--version')}"]),
    }


def version(*command: str | Path) -> str:
    return str(re.findall(r"\d+\.\d+\.\d+", output(list(command)))[0])
