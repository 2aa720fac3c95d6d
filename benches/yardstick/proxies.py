"""Commands that start a proxy on "{port}" in front of one loopback backend."""

import json
from pathlib import Path
from typing import Any

from harness import BIN, Command

THRIFT_FILTER = "type.googleapis.com/envoy.extensions.filters.network.thrift_proxy.v3.ThriftProxy"


def envoy(backend: int) -> Command:
    """Envoy's Thrift filter, with bodies passed through undecoded: its fastest setting."""

    def address(port: int | str) -> dict[str, Any]:
        return {"address": {"socket_address": {"address": "127.0.0.1", "port_value": port}}}

    routes = {"routes": [{"match": {"method_name": ""}, "route": {"cluster": "backend"}}]}
    thrift = {"@type": THRIFT_FILTER, "stat_prefix": "thrift", "payload_passthrough": True, "route_config": routes}
    listener = address("{port}") | {"filter_chains": [{"filters": [{"name": "thrift", "typed_config": thrift}]}]}
    endpoints = [{"lb_endpoints": [{"endpoint": address(backend)}]}]
    cluster = {
        "name": "backend",
        "circuit_breakers": {"thresholds": [{"max_connections": 4096, "max_pending_requests": 4096}]},
        "load_assignment": {"cluster_name": "backend", "endpoints": endpoints},
    }
    config = json.dumps({"static_resources": {"listeners": [listener], "clusters": [cluster]}})
    return [
        BIN.parent / "envoy/envoy/_bin/envoy",
        "--concurrency",
        "1",
        "--disable-hot-restart",
        "--config-yaml",
        config,
    ]


def haproxy(backend: int) -> Command:
    """HAProxy copying bytes: it knows nothing of Thrift, so it shows what forwarding alone costs."""
    config = BIN.parent / "haproxy.cfg"
    timeouts = "".join(f" timeout {side} 60s\n" for side in ("connect", "client", "server"))
    config.write_text(
        f"global\n maxconn 4000\ndefaults\n mode tcp\n{timeouts}"
        f'listen proxy\n bind "127.0.0.1:${{PORT}}"\n server backend 127.0.0.1:{backend}\n'
    )
    return ["env", "PORT={port}", "haproxy", "-db", "-f", config]


def tideweir(binary: str | Path, backend: int, *options: str) -> Command:
    return [binary, "proxy", "--listen", "127.0.0.1:{port}", "--backend", f"127.0.0.1:{backend}", *options]
