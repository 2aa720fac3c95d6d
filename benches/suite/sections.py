"""Each marked place in docs/performance.md, what fills it, and what must be built for that."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from . import bench, call, client, codec, generator, machine, monitor, protocols, proxy, server, wide
from .build import Part
from .page import Rows, table


@dataclass
class Section:
    # It is given the number of rounds.
    lines: Callable[[int], Iterable[str]]
    needs: tuple[Part, ...]


def of_rows(rows: Callable[[int], Rows], *needs: Part) -> Section:
    return Section(lambda rounds: table(rows(rounds)), needs)


COMMAND, PROGRAMS, YARDSTICK = Part.COMMAND, Part.PROGRAMS, Part.YARDSTICK

SECTIONS = {
    "machine": of_rows(machine.versions, YARDSTICK),
    "server": of_rows(server.speed, COMMAND, YARDSTICK),
    "loaded": of_rows(server.loaded, COMMAND, YARDSTICK),
    "limits": of_rows(server.at_limits, COMMAND, YARDSTICK),
    "client": of_rows(client.speed, PROGRAMS, YARDSTICK),
    "backends": of_rows(client.backends, PROGRAMS),
    "wide": Section(wide.tables, (PROGRAMS,)),
    "codec": of_rows(codec.speed, PROGRAMS),
    "generator": of_rows(generator.costs, COMMAND, PROGRAMS),
    "proxy": of_rows(proxy.forwarding, COMMAND, YARDSTICK),
    "translation": of_rows(proxy.translation, COMMAND, YARDSTICK),
    "protection": of_rows(proxy.protection, COMMAND, YARDSTICK),
    "call": of_rows(call.costs, COMMAND),
    "bench": of_rows(bench.beside_load, COMMAND, YARDSTICK),
    "monitor": of_rows(monitor.probes, COMMAND, PROGRAMS),
    "scrape": of_rows(monitor.scrape, COMMAND, YARDSTICK),
    "http": of_rows(protocols.http, PROGRAMS),
    "redis": of_rows(protocols.redis, PROGRAMS),
    "stream": of_rows(protocols.stream, PROGRAMS),
    "broadcast": of_rows(protocols.broadcast, PROGRAMS),
}
