"""The matrix against Volo, which takes minutes to build."""

import pytest

from peers import pairs


@pytest.mark.parametrize("settings", pairs.CLIENTS["volo"])
def test_volo_calls_tideweir(settings: str) -> None:
    pairs.peer_calls_tideweir("volo", settings)


@pytest.mark.parametrize("settings", pairs.SERVERS["volo"])
def test_tideweir_calls_volo(settings: str) -> None:
    pairs.tideweir_calls_peer("volo", settings)
