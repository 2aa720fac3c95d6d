"""Apache's stock Python client calls Apache's C++ server through `tideweir proxy`."""

from pathlib import Path

import pytest

import harness
import peers
from harness import proxy
from peers import pairs

CLIENTS = ["framed binary", "buffered binary", "buffered old-binary", "header binary", "zlib binary"]
# One call at a time, since on two connections `last_note` could overtake the `note` before it.
MODES = {"own": [], "shared": ["--share", "--max-in-flight", "1", "--idl", str(peers.IDL)]}


@pytest.mark.parametrize("settings", pairs.PLAIN + pairs.OLD + pairs.HEADER + pairs.MULTIPLEXED)
def test_relay(settings: str) -> None:
    with peers.cpp().serve(settings) as backend, proxy("--backend", f"127.0.0.1:{backend}") as port:
        peers.python().call(port, settings)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("server", ["nonblocking", "buffered", "header"])
def test_translation(server: str, mode: str) -> None:
    options = ["--transport", pairs.ours(server), *MODES[mode]]
    with peers.cpp().serve(f"{server} binary") as backend, proxy("--backend", f"127.0.0.1:{backend}", *options) as port:
        # That pair would be relayed as it is, and this server cannot inflate a call of our size.
        for client in [client for client in CLIENTS if (client, server, mode) != ("zlib binary", "header", "own")]:
            peers.python().call(port, client)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("protocol", ["compact", "json"])
def test_other_protocols(protocol: str, mode: str) -> None:
    options = ["--transport", "framed", *MODES[mode]]
    with (
        peers.cpp().serve(f"framed {protocol}") as backend,
        proxy("--backend", f"127.0.0.1:{backend}", *options) as port,
    ):
        peers.python().call(port, f"buffered {protocol}")


@pytest.mark.parametrize("share", ["true", "false"])
def test_a_multiplexing_client_reaches_a_plain_server(share: str, tmp_path: Path) -> None:
    port, config = harness.free_port(), tmp_path / "proxy.toml"
    with peers.cpp().serve("nonblocking binary") as backend:
        config.write_text(f"""
            listen = "127.0.0.1:{port}"
            share = {share}
            backends.cpp = {{ addresses = "127.0.0.1:{backend}", max_connections = 1 }}
            routes = [{{ service = "Matrix", strip_service = true, to = "cpp" }}]
        """)
        with harness.serve(port, harness.tideweir(), "proxy", "--config", config):
            peers.python().call(port, "framed binary multiplexed")
