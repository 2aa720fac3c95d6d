"""`tideweir monitor` beside HAProxy's health checks, and what the admin page costs a busy server."""

import http.client
import json
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path

from .harness import (
    BUILT,
    LOAD_CORE,
    SERVER_CORE,
    TIDEWEIR,
    Command,
    Server,
    free_port,
    pinned,
    serving,
    started,
    tideweir_demo,
)
from .page import Row, Rows, figure

WARM_UP_SECS = 5
# A whole number of the four intervals in which a hung target's connection is replaced.
WINDOW_SECS = 8
# benches/fleet gives its servers the addresses from this one on.
FIRST_TARGET = IPv4Address("127.1.0.1")
# A framed binary call of `getStatus`, and the end of a reply that says ALIVE.
STATUS_CHECK = """ option tcp-check
 tcp-check send-binary 0000001680010001000000096765745374617475730000000000
 tcp-check expect binary 0800000000000200
"""


@dataclass
class Case:
    label: str
    # HAProxy's settings for the check, if it is the checker.
    haproxy: str | None = None
    size: int = 5000
    hung_percent: int = 0
    manner: str = "even"
    scraped: bool = False


def probes(_rounds: int) -> Rows:
    yield from map(
        watch,
        [
            Case("`tideweir monitor`"),
            Case("the same, with `/metrics` fetched every second", scraped=True),
            Case("the same, answers taking 0 to 200 ms", manner="uneven"),
            Case("the same, all connections closed at once", manner="hang-up"),
            Case("the same, a fifth of the fleet hung", size=15_000, hung_percent=20),
            Case("HAProxy, calling `getStatus`", haproxy=STATUS_CHECK),
            Case("HAProxy, only connecting", haproxy=""),
        ],
    )


def watch(case: Case) -> Row:
    pretend: Command = [BUILT / "fleet", "{port}", case.size, case.hung_percent, case.manner]
    admin = free_port()
    with (
        tempfile.TemporaryDirectory() as folder,
        Path(folder, "log").open("w") as log,
        serving(pretend, LOAD_CORE, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as fleet,
        started(checker(case, Path(folder), fleet.port, admin), SERVER_CORE, stdout=log, stderr=log) as process,
    ):
        assert fleet.child.stdin
        time.sleep(WARM_UP_SECS)
        fleet.child.stdin.write(b"\n")
        start, before = time.monotonic(), process.cpu_secs()
        for second in range(1, WINDOW_SECS + 1):
            if case.scraped and metrics(admin).count(b"\n") < case.size:
                raise AssertionError("/metrics lacks some targets")
            time.sleep(max(0, start + second - time.monotonic()))
        cpu_secs, memory, changes = process.cpu_secs() - before, process.memory_mib(), Path(log.name).read_text()
        fleet.child.stdin.write(b"\n")
        report = fleet.report()

    row = {
        "Checker and fleet": case.label,
        "Targets": f"{case.size:,}",
        "Share of a core": f"{cpu_secs / WINDOW_SECS:.1%}",
    }
    # A check that only connects is reset before the fleet can accept it, so it cannot be counted or timed.
    if case.haproxy != "":
        row["CPU a probe"] = figure(cpu_secs * 1e6 / report["probes"], "µs")
        row["On schedule"] = f"{report['on_schedule'] / report['due']:.2%}"
    return row | {"Not up": f"{not_up(case, changes):,}", "Peak memory": figure(memory, "MiB")}


def checker(case: Case, folder: Path, port: int, admin: int) -> Command:
    targets, settings = [f"{FIRST_TARGET + index}:{port}" for index in range(case.size)], folder / "settings"
    if case.haproxy is None:
        settings.write_text("".join(f"{target}\n" for target in targets))
        return [TIDEWEIR, "monitor", "--log", "warn", "--targets", settings, *([f"--admin={admin}"] * case.scraped)]
    timeouts = "".join(f" timeout {side} 1s\n" for side in ("connect", "client", "server"))
    servers = "".join(f" server s{index} {target} check inter 1s\n" for index, target in enumerate(targets))
    settings.write_text(
        f"global\n nbthread 1\n maxconn 100\ndefaults\n mode tcp\n{timeouts}"
        f"listen fleet\n bind {folder / 'socket'}\n{case.haproxy}{servers}"
    )
    return ["haproxy", "-db", "-f", settings]


def not_up(case: Case, log: str) -> int:
    """How many targets the checker's log does not show to be up."""
    if case.haproxy is not None:
        return log.count(" is DOWN") - log.count(" is UP")
    states = {words[1]: words[2] for words in map(str.split, log.splitlines()) if len(words) > 2}
    return case.size - list(states.values()).count("up")


def scrape(rounds: int) -> Rows:
    admin, count = free_port(), 3 * rounds
    with serving(tideweir_demo("--admin", str(admin))) as server, pinned(LOAD_CORE):
        one_second(server, admin)
        before = admin_cpu_secs(server)
        pairs = [(one_second(server, None), one_second(server, admin)) for _ in range(count)]
        cost = (admin_cpu_secs(server) - before) / count
    low, median, high = statistics.quantiles([scraped / alone for alone, scraped in pairs], method="inclusive")
    yield {
        "Not scraped": figure(statistics.median(alone for alone, _ in pairs), "calls/s"),
        "Scraped, as a share of that": f"{median:.1%} (quartiles {low:.1%} and {high:.1%})",
        "CPU a scrape": figure(cost * 1e3, "ms"),
    }


def one_second(server: Server, admin: int | None) -> float:
    """Calls a second, with one scrape on a new connection if `admin` is given."""
    load = server.start_load("--call echo:64 --conns 16 --depth 64 --secs 1")
    time.sleep(0.5)
    if admin and b"tideweir_server_calls_total" not in metrics(admin):
        raise AssertionError("/metrics lacks the server's calls")
    report = json.loads(load.communicate(timeout=60)[0])
    return float(report["calls"][0]["served"] / report["secs"])


def metrics(port: int) -> bytes:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as page:
        page.request("GET", "/metrics")
        return page.getresponse().read()


def admin_cpu_secs(server: Server) -> float:
    threads = Path(f"/proc/{server.child.pid}/task").iterdir()
    admin = next(thread for thread in threads if (thread / "comm").read_text() == "tideweir-admin\n")
    return int((admin / "schedstat").read_text().split()[0]) / 1e9
