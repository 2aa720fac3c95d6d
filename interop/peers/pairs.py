"""The settings that each peer's library has, as a client and as a server."""

import peers

PLAIN = [
    f"{transport} {protocol}" for transport in ["framed", "buffered"] for protocol in ["binary", "compact", "json"]
]
OLD = ["framed old-binary", "buffered old-binary"]
HEADER = ["header binary", "header compact"]
ZLIB = ["zlib binary", "zlib compact"]
SASL = ["sasl binary", "sasl compact"]
MULTIPLEXED = ["framed binary multiplexed", "buffered compact multiplexed", "framed json multiplexed"]
# Its JSON protocol cannot write a map whose keys are enums.
THRIFTPY2 = [settings for settings in PLAIN + MULTIPLEXED if "json" not in settings]
NONBLOCKING = ["nonblocking binary", "nonblocking compact"]

CLIENTS = {
    "python": PLAIN + OLD + HEADER + ZLIB + SASL + MULTIPLEXED,
    "cpp": PLAIN + OLD + HEADER + ZLIB + MULTIPLEXED,
    "java": PLAIN + OLD + SASL + MULTIPLEXED,
    # With code from Debian's compiler, its THeaderProtocol writes no header, in calls or in replies.
    "node": PLAIN + MULTIPLEXED,
    "thriftpy2": THRIFTPY2,
    # In the compact protocol Volo cannot read the sample, even from itself.
    "volo": ["framed binary", "buffered binary", "ttheader binary", "ttheader binary multiplexed"],
}
SERVERS = {
    "python": PLAIN + OLD + HEADER + ZLIB + MULTIPLEXED,
    # This server cannot inflate a call of our size, even from its own client.
    "cpp": PLAIN + OLD + HEADER + MULTIPLEXED + NONBLOCKING,
    "java": PLAIN + OLD + MULTIPLEXED,
    "node": PLAIN + MULTIPLEXED,
    "thriftpy2": THRIFTPY2,
    "volo": CLIENTS["volo"],
}


def peer(name: str) -> peers.Peer:
    built: peers.Peer = getattr(peers, name)()
    return built


def cases(table: dict[str, list[str]], *names: str) -> list[tuple[str, str]]:
    return [(name, settings) for name in names for settings in table[name]]


def ours(settings: str) -> str:
    """The settings with which tideweir meets a peer that has these."""
    return settings.replace("old-", "").replace("nonblocking", "framed")


def peer_calls_tideweir(name: str, settings: str) -> None:
    with peers.tideweir().serve(ours(settings)) as port:
        peer(name).call(port, settings)


def tideweir_calls_peer(name: str, settings: str) -> None:
    with peer(name).serve(settings) as port:
        peers.tideweir().call(port, ours(settings))
