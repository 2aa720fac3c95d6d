"""Every protocol on every transport that a peer has, in both directions."""

import pytest

from peers import pairs

PEERS = ["python", "cpp", "java", "node", "thriftpy2"]


@pytest.mark.parametrize(("peer", "settings"), pairs.cases(pairs.CLIENTS, *PEERS))
def test_peer_calls_tideweir(peer: str, settings: str) -> None:
    pairs.peer_calls_tideweir(peer, settings)


@pytest.mark.parametrize(("peer", "settings"), pairs.cases(pairs.SERVERS, *PEERS))
def test_tideweir_calls_peer(peer: str, settings: str) -> None:
    pairs.tideweir_calls_peer(peer, settings)
