"""Encoding and decoding beside pilota and Apache's crate."""

from .harness import BUILT, output
from .page import Rows, figure, times


def speed(_rounds: int) -> Rows:
    for line in output([BUILT / "codec"]).splitlines():
        value, protocol, work, size, *nanos = line.split()
        ours, pilota, apache = map(float, nanos)
        yield {
            "Value": value,
            "Protocol": protocol,
            "Work": work,
            "Bytes": f"{int(size):,}",
            "tideweir": figure(ours, "ns"),
            "pilota": figure(pilota),
            "Apache": figure(apache),
            "Lead": times(min(pilota, apache) / ours),
        }
