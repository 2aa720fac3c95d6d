"""How long `tideweir check` and `tideweir call` take as whole processes, and in how much memory."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from . import large_idl
from .harness import DEMO_IDL, TIDEWEIR, Command, Figures, cost, medians, serving, tideweir_demo
from .page import Row, Rows, figure


def costs(rounds: int) -> Rows:
    with tempfile.TemporaryDirectory() as folder, serving(tideweir_demo()) as server:
        call: Command = [TIDEWEIR, "call", server.address, "echo"]
        files = [DEMO_IDL]
        for size in (200, 2000):
            files.append(Path(folder, f"large_{size}.thrift"))
            files[-1].write_text(large_idl.text(size))
        for idl in files:
            lines = f"an IDL of {len(idl.read_text().splitlines()):,} lines"
            yield row(f"`check`, {lines}", [TIDEWEIR, "check", idl], 10 * rounds)
            yield row(f"`call`, {lines}", [*call, '{"data": "AAAA"}', "--idl", idl], 10 * rounds)

        batch = Path(folder, "batch.jsonl")
        for megabytes in (10, 100):
            batch.write_text((json.dumps({"data": "A" * 1000}) + "\n") * 1000 * megabytes)
            calls = f"a batch of {megabytes} MB in {1000 * megabytes:,} calls"
            yield row(f"`call`, {calls}", [*call, "--idl", DEMO_IDL], 1, batch)
            yield row(f"`call --pipeline`, {calls}", [*call, "--idl", DEMO_IDL, "--pipeline"], rounds, batch)


def row(label: str, command: Command, rounds: int, batch: Path = Path("/dev/null")) -> Row:
    def once(_: Any) -> Figures:
        with batch.open() as lines:
            return cost(command, stdin=lines, stdout=subprocess.DEVNULL)

    figures = medians(once, {label: None}, rounds)[label]
    return {
        "Command": label,
        "Time": figure(figures["secs"] * 1e3, "ms"),
        "Peak memory": figure(figures["peak MiB"], "MiB"),
    }
