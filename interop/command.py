"""Runs the `tideweir` command against a server, and gives its output as Python values."""

import contextlib
import json
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harness


@dataclass(frozen=True)
class Target:
    """A server, and the flags that reach it."""

    program: str | Path
    address: str
    idl: Path
    flags: Sequence[str | Path] = ()

    def call(self, method: str, **arguments: object) -> Any:
        with self.session() as call:
            return call(method, **arguments)

    @contextlib.contextmanager
    def session(self) -> Iterator[Callable[..., Any]]:
        """Gives a function that makes each call on the same connection."""
        command = [self.program, "call", self.address, "-", "--idl", self.idl, "--timeout", "5m", *self.flags]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

            def call(method: str, **arguments: object) -> Any:
                assert process.stdout
                print(json.dumps({"method": method, "arguments": arguments}), file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            yield call

    def bench(self, calls: int, method: str, **arguments: object) -> None:
        """Checks that every call is served."""
        load = [method, json.dumps(arguments), "--calls", str(calls), "--connections", "2", "--timeout", "5m", "--json"]
        results = harness.run(self.program, "bench", self.address, *load, "--idl", self.idl, *self.flags)
        assert json.loads(results)["servers"][0]["runs"][0]["served"] == calls, results

    def probe(self) -> Any:
        """What the monitor makes of it. It is an error unless that is "up"."""
        once = ["--once", "--json", "--timeout", "5m", "--targets", self.address]
        return json.loads(harness.run(self.program, "monitor", *once, *self.flags))
