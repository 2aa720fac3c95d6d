"""Commands that start a proxy on "{port}" in front of one loopback backend."""

import json
from typing import Any

from .harness import TIDEWEIR, YARDSTICK, Command

ENVOY = YARDSTICK / "envoy/envoy/_bin/envoy"
THRIFT_FILTER = "envoy.filters.network.thrift_proxy"
THRIFT_TYPES = "type.googleapis.com/envoy.extensions.filters.network.thrift_proxy.v3"


def envoy(backend: int, transport: str | None = None) -> Command:
    """Envoy's Thrift filter, with bodies passed through undecoded: its fastest setting."""

    def address(port: int | str) -> dict[str, Any]:
        return {"address": {"socket_address": {"address": "127.0.0.1", "port_value": port}}}

    routes = {"routes": [{"match": {"method_name": ""}, "route": {"cluster": "backend"}}]}
    thrift = {
        "@type": f"{THRIFT_TYPES}.ThriftProxy",
        "stat_prefix": "thrift",
        "payload_passthrough": True,
        "route_config": routes,
    }
    listener = address("{port}") | {"filter_chains": [{"filters": [{"name": "thrift", "typed_config": thrift}]}]}
    endpoints = [{"lb_endpoints": [{"endpoint": address(backend)}]}]
    cluster: dict[str, Any] = {
        "name": "backend",
        "circuit_breakers": {"thresholds": [{"max_connections": 4096, "max_pending_requests": 4096}]},
        "load_assignment": {"cluster_name": "backend", "endpoints": endpoints},
    }
    if transport:
        options = {"@type": f"{THRIFT_TYPES}.ThriftProtocolOptions", "transport": transport}
        cluster["typed_extension_protocol_options"] = {THRIFT_FILTER: options}
    config = json.dumps({"static_resources": {"listeners": [listener], "clusters": [cluster]}})
    return [ENVOY, "--concurrency", "1", "--disable-hot-restart", "--config-yaml", config]


def haproxy(backend: int, splice: bool = False) -> Command:
    """HAProxy copying bytes: it knows nothing of Thrift, so it shows what forwarding alone costs."""
    config = YARDSTICK / ("haproxy-splice.cfg" if splice else "haproxy.cfg")
    options = " option splice-request\n option splice-response\n" if splice else ""
    timeouts = "".join(f" timeout {side} 60s\n" for side in ("connect", "client", "server"))
    config.write_text(
        f"global\n maxconn 4000\ndefaults\n mode tcp\n{options}{timeouts}"
        f'listen proxy\n bind "127.0.0.1:${{PORT}}"\n server backend 127.0.0.1:{backend}\n'
    )
    return ["env", "PORT={port}", "haproxy", "-db", "-f", config]


def tideweir(backend: int, *options: str) -> Command:
    return [TIDEWEIR, "proxy", "--listen", "127.0.0.1:{port}", "--backend", f"127.0.0.1:{backend}", *options]
