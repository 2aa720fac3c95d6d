"""Installs Debian's packages, and builds the programs that the sections run."""

import os
import subprocess
import sys
from enum import Enum

from .harness import ROOT

PACKAGES = [
    *("g++", "libboost-dev", "libevent-dev", "libthrift-dev", "thrift-compiler"),
    *("haproxy", "python3-pip", "redis-server", "redis-tools", "time", "wrk"),
]
CARGO = ("cargo", "build", "--release")


class Part(Enum):
    """Something to build, and the command that does it."""

    COMMAND = (*CARGO, "--package", "tideweir-cli", "--target-dir", "target")
    PROGRAMS = (*CARGO, "--manifest-path", "benches/Cargo.toml", "--target-dir", "benches/target", "--keep-going")
    YARDSTICK = ("benches/yardstick/build",)


def build(parts: set[Part]) -> set[Part]:
    """Returns the parts that failed. They are built at once, since each ends in links that use a single core."""
    install()
    if "TIDEWEIR" in os.environ:
        parts = parts - {Part.COMMAND}
    running = {part: subprocess.Popen(part.value, cwd=ROOT, stdout=sys.stderr) for part in parts}
    return {part for part, process in running.items() if process.wait() != 0}


def install() -> None:
    states = subprocess.run(["dpkg-query", "-Wf", "${db:Status-Status} ", *PACKAGES], capture_output=True, check=False)
    if states.stdout.split() != [b"installed"] * len(PACKAGES):
        apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        subprocess.run([*apt, "update"], check=True, stdout=sys.stderr)
        subprocess.run([*apt, "install", "--no-install-recommends", *PACKAGES], check=True, stdout=sys.stderr)
