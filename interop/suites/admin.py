"""The admin page against Debian's promtool and Chromium. Screenshots go to target/interop."""

import contextlib
import http.server
import json
import re
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import pytest

import browser
import harness

RULES = harness.ROOT / "dist/prometheus/alerts.yml"
MARKUP = '<b id="planted">"\\'


@pytest.fixture(scope="module")
def promtool() -> Path:
    # Newer releases of Debian have it in a package of its own.
    harness.apt_update()
    is_apart = harness.run("apt-cache", "policy", "^promtool$").strip()
    return harness.unpack("promtool" if is_apart else "prometheus", "promtool")


@pytest.fixture(scope="module")
def tab() -> Iterator[browser.Tab]:
    with browser.tab() as opened:
        yield opened


@contextlib.contextmanager
def page(*arguments: str | Path) -> Iterator[str]:
    """Runs a command with an admin page, and gives the page's URL."""
    command, port = harness.tideweir(), harness.free_port()
    with harness.serve(port, "sh", "-c", 'exec "$@" >/dev/null', "sh", command, *arguments, "--admin", port):
        yield f"http://127.0.0.1:{port}/"


@contextlib.contextmanager
def watching(tab: browser.Tab, url: str, scheme: str = "light") -> Iterator[None]:
    tab.open(url, scheme=scheme)
    tab.problems.clear()
    yield
    assert tab.problems == []
    tab.open("about:blank")


@pytest.fixture
def pages(tmp_path: Path) -> Iterator[dict[str, str]]:
    """A demo, a proxy that has passed it a call, and a monitor with markup in a target's name and in its error."""
    demo, proxy, odd = (f"unix:{tmp_path / name}" for name in ("demo", "proxy", MARKUP))
    fail = ("--idl", str(harness.DEMO_IDL), "--method", "fail", "--arguments", json.dumps({"reason": "<i>no</i>"}))
    with (
        page("demo", "--listen", demo) as demo_page,
        page("proxy", "--listen", proxy, "--backend", demo, "--share") as proxy_page,
        page("monitor", "--targets", f"{demo},{odd}", "--down-after", "1", "--timeout", "60s", *fail) as monitor_page,
    ):
        harness.run(harness.tideweir(), "call", proxy, "burn", '{"micros": 1}', "--idl", harness.DEMO_IDL)
        while json.loads(get(monitor_page + "state.json"))["monitor"]["down"] < 2:
            time.sleep(0.05)
        yield {"demo": demo_page, "proxy": proxy_page, "monitor": monitor_page}


def get(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return str(response.read().decode())


def test_the_rules_are_valid_and_fire_when_they_should(promtool: Path) -> None:
    assert "11 rules found" in harness.run(promtool, "check", "rules", RULES)
    harness.run(promtool, "test", "rules", harness.HERE / "alerts-test.yml")


def test_the_metrics_pass_promtool_and_match_the_rules_and_the_docs(promtool: Path, pages: dict[str, str]) -> None:
    scrapes = [get(url + "metrics") for url in pages.values()]
    for scrape in scrapes:
        subprocess.run([promtool, "check", "metrics"], input=scrape, text=True, check=True)
    assert '<b id=\\"planted\\">\\"\\\\"} 0' in scrapes[-1]
    samples = set(re.findall(r"^tideweir_\w+", "".join(scrapes), re.MULTILINE))
    assert set(re.findall(r"tideweir_\w+", RULES.read_text())) <= samples
    docs = (harness.ROOT / "docs/admin.md").read_text()
    families = re.findall(r"^# TYPE tideweir_(\w+)", "".join(scrapes), re.MULTILINE)
    assert [family for family in families if f"`{family}`" not in docs] == []


def test_the_page_shows_a_server_its_pools_and_its_backends(tab: browser.Tab, pages: dict[str, str]) -> None:
    for name, texts in {
        "demo": ["pause at 128 KiB", "burn\t0", "0 of 100"],
        "proxy": ["Backends", "/demo\tup"],
    }.items():
        with watching(tab, pages[name]):
            for text in texts:
                tab.wait_for(text)
            loaded = tab.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
            assert all(url.startswith(pages[name]) for url in loaded)
            tab.screenshot(harness.WORK / f"{name}.png")


def test_outside_text_stays_text(tab: browser.Tab, pages: dict[str, str]) -> None:
    with watching(tab, pages["monitor"]):
        tab.wait_for(MARKUP)
        tab.wait_for("<i>no</i>")
        corner = tab.evaluate("document.querySelector('.map').getBoundingClientRect().toJSON()")
        tab.call("Input.dispatchMouseEvent", type="mouseMoved", x=corner["x"] + 40, y=corner["y"] + 5)
        tab.wait_for("down for")
        assert MARKUP in tab.evaluate("document.querySelector('.tip').textContent")
        assert tab.evaluate("document.querySelectorAll('b, i').length") == 0


def test_the_map_is_searched_quickly_at_15000_targets(tab: browser.Tab, tmp_path: Path) -> None:
    targets = tmp_path / "targets"
    targets.write_text("".join(f"unix:{tmp_path}/node-{number}\n" for number in range(15000)))
    with page("monitor", "--targets", targets, "--interval", "4s") as url, watching(tab, url, "dark"):
        tab.wait_for("the first 100 of 15,000")
        assert tab.evaluate("document.querySelectorAll('*').length") < 1500
        tab.evaluate("document.querySelector('input').focus()")
        tab.call("Input.insertText", text="NODE-14999")
        tab.wait_for("No such file or directory")
        assert tab.evaluate("document.querySelector('tbody').rows.length") == 1
        tab.screenshot(harness.WORK / "monitor.png")


def test_another_site_cannot_read_the_page(tab: browser.Tab) -> None:
    other = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=other.serve_forever, daemon=True).start()
    with other, page("demo", "--listen", "127.0.0.1:0") as url:
        tab.open(f"http://{browser.OTHER_SITE}:{other.server_port}/")
        tab.wait_for("501")
        fetch = "fetch('{}', {{mode: 'no-cors'}}).then(() => 'loaded', () => 'blocked')"
        assert tab.evaluate(fetch.format("/")) == "loaded"
        assert tab.evaluate(fetch.format(url + "state.json")) == "blocked"
        tab.open(url.replace("127.0.0.1", browser.OTHER_SITE) + "state.json")
        tab.wait_for("answers only to localhost")
        other.shutdown()
