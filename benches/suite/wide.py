"""benches/wide, which starts and pins its own servers and prints finished tables."""

import subprocess
from collections.abc import Iterator

from .harness import BUILT


def tables(rounds: int) -> Iterator[str]:
    with subprocess.Popen([BUILT / "wide", "--rounds", str(rounds)], stdout=subprocess.PIPE, text=True) as wide:
        yield from (line.rstrip() for line in wide.stdout or [])
    if wide.returncode:
        raise RuntimeError(f"benches/wide failed with status {wide.returncode}")
