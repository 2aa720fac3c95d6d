"""The generated client beside Volo's, and against slow, uneven and dying backends."""

import json
import time
from contextlib import ExitStack
from typing import Any

from .harness import BIN, BUILT, LOAD_CORE, PEERS, Command, medians, output, program, program_server, serving, started
from .page import Row, Rows, figure, times

# How long most of the clients in benches/programs/src/pools.rs offer calls.
OFFER_SECS = 7


def speed(rounds: int) -> Rows:
    for tasks in (256, 1):
        with serving(PEERS["floor"]) as server:
            clients: dict[str, Command] = {
                mode: [BIN / "volo-client", server.port, mode, tasks] for mode in ("ping-pong", "multiplex")
            }
            clients["tideweir"] = [BUILT / "echo_client", server.address, tasks]
            rates = medians(lambda command: {"calls/s": float(output(command).split()[-1])}, clients, rounds)
        ours, volo = rates.pop("tideweir")["calls/s"], max(mode["calls/s"] for mode in rates.values())
        yield {
            "Tasks": str(tasks),
            "tideweir": figure(ours, "calls/s"),
            "Volo": figure(volo),
            "Lead": times(ours / volo),
        }


def backends(_rounds: int) -> Rows:
    yield from two_hops()
    with serving(program_server("serial-store")) as store:
        yield row(
            "a backend that is serial on each connection, with one open for each call",
            run("connection-each", store.address)[0],
        )
        [pooled] = run("cold-pool", store.address)
        yield row("the same through the pool", pooled, f"{pooled['connections']} connections")
    with serving(program_server("store")) as store:
        plain, hedged = run("hedging", store.address)
        yield row("all calls, the slow ones too", plain)
        yield row("the same with hedging", hedged, f"{hedged['hedges'] / hedged['rate'] / OFFER_SECS:.1%} more calls")
    yield one_of_three_killed()


def two_hops() -> Rows:
    """The gateway has a core to itself. Its backends and the load share the other."""
    with serving(program_server("locks"), LOAD_CORE) as locks, serving(program_server("store"), LOAD_CORE) as store:
        both = locks.address, store.address
        yield row("two backends, one after the other", run("directly", *both)[0])
        for label, role in [
            ("the same through the `gateway` example", "gateway"),
            ("the gateway without `Pipelining::Always`", "learning-gateway"),
        ]:
            with serving(program_server(role, *both)) as gateway:
                [report] = run("through-gateway", gateway.address)
                yield row(label, report, f"{gateway.cpu_secs() / OFFER_SECS:.0%} of a core")
        yield row("its work on 100 blocking threads", run("threads", *both)[0])


def one_of_three_killed() -> Row:
    with ExitStack() as stack:
        stores = [stack.enter_context(serving(program_server("store"))) for _ in range(3)]
        client = stack.enter_context(started(program("balanced", ",".join(store.address for store in stores))))
        time.sleep(1.5)
        stores[-1].child.kill()
        report = client.report()
    return row("one of three backends killed, with no slow calls", report, f"{report['retries']} calls retried")


def run(*words: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in output(program(*words)).splitlines()]


def row(label: str, report: dict[str, Any], note: str = "") -> Row:
    cells = {"Scenario": label, "Calls/s": figure(report["rate"]), "Failed": str(report["failed"])}
    ranks = {"p99": "p99_ms", "p99.9": "p999_ms"}
    return cells | {rank: f"{report[key]:,.1f} ms" for rank, key in ranks.items() if key in report} | {"Cost": note}
