"""`tideweir demo` beside Volo, Apache's C++ server and the floor."""

from . import limits, scenarios
from .harness import PEERS, Figures, Scenario, measure, tideweir_demo
from .page import Rows, figure, times

FAST = ["floor", "volo", "volo-mux", "apache-cpp"]
LOADED = ["volo", "volo-mux", "apache-cpp-pool"]
SHED = ("--max-wait", "50ms")


def speed(rounds: int) -> Rows:
    for label, scenario, key, unit in [
        ("`pipelined`: 64-byte `echo`, 16 connections, 64 deep", scenarios.PIPELINED, "calls/s", "calls/s"),
        ("`one-at-a-time`: the same, 64 connections, 1 deep", scenarios.ONE_AT_A_TIME, "calls/s", "calls/s"),
        ("`structs`: 100 structs each way", scenarios.STRUCTS, "calls/s", "calls/s"),
        ("`large`: 1 MiB `echo`, CPU a call", scenarios.LARGE, "cpu us/call", "µs"),
        ("`idle`: memory for each of 10,000 connections", scenarios.idle, "KiB/conn", "KiB"),
    ]:
        of = {who: figures[key] for who, figures in beside(FAST, scenario, rounds).items()}
        best = max if key == "calls/s" else min
        ours, volo = of["tideweir"], best(of["volo"], of["volo-mux"])
        peer = best(volo, of["apache-cpp"])
        yield {
            "Scenario": label,
            "tideweir": figure(ours, unit),
            "Volo": figure(volo),
            "Apache C++": figure(of["apache-cpp"]),
            "Lead": times(ours / peer if best is max else peer / ours),
            "Floor": figure(of["floor"]),
        }


def loaded(_rounds: int) -> Rows:
    columns = {"tideweir": "tideweir", "volo": "Volo", "volo-mux": "Volo, concurrent", "apache-cpp-pool": "Apache C++"}
    cases: list[tuple[Scenario, tuple[str, ...], dict[str, str]]] = [
        (scenarios.POOLED, (), {"calls/s": "`pooled`: pipelined calls on a worker pool, a second"}),
        (
            scenarios.slow_backend,
            ("--order", "any"),
            {"timely/s": "`slow-backend`: 100 ms calls, 1% of them 5 s; answered in time, of 19,300 a second"},
        ),
        (
            scenarios.overload,
            SHED,
            {"timely/s": "`overload`: 5,000 calls of 1 ms a second; answered within 100 ms, a second"},
        ),
        (
            scenarios.deaf_clients,
            (),
            {
                "peak MiB": "`deaf-clients`: 200 clients never read; peak MiB",
                "others timely/s": "the same; others' calls answered within 100 ms, of 1,000 a second",
            },
        ),
    ]
    for scenario, options, labels in cases:
        of = beside(LOADED, scenario, 1, *options)
        for key, label in labels.items():
            yield {"Scenario": label} | {column: figure(of[who][key]) for who, column in columns.items()}


def at_limits(_rounds: int) -> Rows:
    latency = "median {p50 ms} ms, p99 {p99 ms} ms"
    crowding = "{peak MiB} MiB; {% of others timely}% of new clients' calls answered within 100 ms"
    cases: list[tuple[str, Scenario, tuple[str, ...], str]] = [
        (
            "`overload-curve`: share of capacity answered within 100 ms, with `--max-wait 50ms`",
            limits.overload_curve,
            SHED,
            "{% at 2x}% at 2x load, {% at 5x}% at 5x, {% at 10x}% at 10x; p99 {p99 ms after} ms in the second after",
        ),
        (
            "`batch`: one client 50,000 calls deep",
            limits.batch,
            (),
            "{refused} refused, {% of capacity}% of capacity, {peak MiB} MiB",
        ),
        (
            "`flooded-pool`: a polite caller beside 100 connections that flood its pool",
            limits.polite_beside("--call burn:1000 --conns 100 --depth 256", "burn:1000"),
            (),
            latency,
        ),
        (
            "`full-server`: the same beside 100 that hold the server at its high watermark",
            limits.polite_beside("--call pause:1000000 --conns 100 --depth 2048", "echo:64"),
            (),
            latency,
        ),
        ("`hoarders`: 600 clients never read 1 MiB replies queued behind a slow call", limits.hoarders, (), crowding),
        ("`half-sent`: 100 clients send half of a 15 MB message", limits.half_sent, (), crowding),
    ]
    for label, scenario, options, result in cases:
        figures = beside([], scenario, 1, *options)["tideweir"]
        yield {"Scenario": label, "Result": result.format_map({key: figure(it) for key, it in figures.items()})}


def beside(peers: list[str], scenario: Scenario, rounds: int, *options: str) -> dict[str, Figures]:
    return measure(scenario, {peer: PEERS[peer] for peer in peers} | {"tideweir": tideweir_demo(*options)}, rounds)
