"""`tideweir proxy` beside Envoy and HAProxy, and in front of a server that needs protecting."""

import math

from . import proxies, scenarios
from .harness import LOAD_CORE, PEERS, Command, Figures, Scenario, Server, measure, medians, serving, tideweir_demo
from .limits import rate
from .page import Row, Rows, figure, times

ONE_AT_A_TIME = "64 bytes, 64 connections, 1 deep"
PIPELINED = "64 bytes, 16 connections, 64 deep"
LOADS = {
    ONE_AT_A_TIME: scenarios.ONE_AT_A_TIME,
    PIPELINED: scenarios.PIPELINED,
    "64 bytes, 1,000 connections, 1 deep": scenarios.speed("--call echo:64 --conns 1000 --depth 1"),
    "100 structs, 16 connections, 4 deep": scenarios.STRUCTS,
    "1 MiB, 4 connections, 2 deep": scenarios.LARGE,
}


def forwarding(rounds: int) -> Rows:
    for label, scenario in LOADS.items():
        with serving(PEERS["floor"], LOAD_CORE) as backend:
            commands = {
                "tideweir": proxies.tideweir(backend.port),
                "HAProxy": proxies.haproxy(backend.port),
                "`--share`": proxies.tideweir(backend.port, "--share"),
                "Envoy": proxies.envoy(backend.port),
            }
            if scenario in (scenarios.STRUCTS, scenarios.LARGE):
                commands["spliced"] = proxies.haproxy(backend.port, splice=True)
            micros = cpu_micros(scenario, commands, rounds)
        micros["HAProxy"] = min(micros["HAProxy"], micros.get("spliced", math.inf))
        yield {"Load": label} | pair(micros, "tideweir", "HAProxy") | pair(micros, "`--share`", "Envoy")


def translation(rounds: int) -> Rows:
    for label, name, ours, envoys in [
        (ONE_AT_A_TIME, "THeader", "header", "HEADER"),
        (PIPELINED, "THeader", "header", "HEADER"),
        ("100 structs, 16 connections, 4 deep", "unframed", "buffered", "UNFRAMED"),
    ]:
        with serving(tideweir_demo(), LOAD_CORE) as backend:
            commands = {
                "`--share`": proxies.tideweir(backend.port, "--share", "--transport", ours),
                "tideweir": proxies.tideweir(backend.port, "--transport", ours),
                "Envoy": proxies.envoy(backend.port, envoys),
            }
            micros = cpu_micros(LOADS[label], commands, rounds)
        yield {"Load": label, "Framed to": name, "`--share`": figure(micros["`--share`"], "µs")} | pair(
            micros, "tideweir", "Envoy"
        )


def cpu_micros(scenario: Scenario, commands: dict[str, Command], rounds: int) -> Figures:
    of = measure(scenario, commands, rounds)
    if idle := [who for who, figures in of.items() if not figures["calls/s"]]:
        raise RuntimeError(f"no call came back through {idle}")
    return {who: figures["cpu us/call"] for who, figures in of.items()}


def pair(micros: Figures, ours: str, peer: str) -> Row:
    cells = {who: figure(micros[who], "µs") for who in (ours, peer)}
    return cells | {f"Lead on {peer}": times(micros[peer] / micros[ours])}


def protection(rounds: int) -> Rows:
    yield overload()
    for millis in (10, 1):
        yield slow_calls(millis, rounds)


def overload() -> Row:
    limits = ["--share", "--max-in-flight", "4", "--max-wait", "50ms"]
    with serving(PEERS["apache-cpp-pool"]) as server:
        capacity = rate(server, "--call burn:1000 --conns 4 --secs 1", "timely")
        excess = f"--call burn:1000 --conns 100 --rate {5 * capacity:.0f} --secs 3 --slo-ms 100"
        with serving(proxies.tideweir(server.port, *limits), LOAD_CORE) as proxy:
            proxied = rate(proxy, excess, "timely")
        direct = rate(server, excess, "timely")
    label = f"5 times its capacity of {figure(capacity)} a second; answered within 100 ms"
    return {"Scenario": label, "Directly": figure(direct, "a second"), "Through the proxy": figure(proxied, "a second")}


def slow_calls(millis: int, rounds: int) -> Row:
    """The proxy shares the server's core, since the generator never gives up its own."""

    def p99(target: Server) -> Figures:
        mix = f"--call pause:{1000 * millis}:99 --call pause:{45_000 * millis}:1 --conns 16 --secs 2"
        return {"ms": target.load(mix)["calls"][0]["p99_us"] / 1e3}

    with serving(PEERS["apache-cpp-pool"]) as server, serving(proxies.tideweir(server.port, "--share")) as proxy:
        p99(proxy)
        of = medians(p99, {"Directly": server, "Through the proxy": proxy}, rounds)
    label = f"p99 of {millis} ms calls, when 1% take {45 * millis} ms"
    return {"Scenario": label} | {way: figure(it["ms"], "ms") for way, it in of.items()}
