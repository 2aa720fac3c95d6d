"""The handler and the client's checks, for both Python libraries. `idl` has the names that matrix.thrift defines."""

import contextlib
from collections.abc import Iterator
from typing import Any


class Handler:
    def __init__(self, idl: Any, undeclared: Exception) -> None:
        self.idl, self.undeclared, self.text = idl, undeclared, ""

    def ping(self) -> None:
        pass

    def exchange(self, sample: Any) -> Any:
        if not is_sample(self.idl, sample):
            raise self.idl.Refusal(0, repr(sample))
        return self.idl.SAMPLE

    def reverse(self, data: bytes) -> bytes:
        return data[::-1]

    def subtract(self, minuend: int, subtrahend: int) -> int:
        return minuend - subtrahend

    def fail(self, how: int) -> None:
        if how:
            raise [self.idl.Refusal(1001, "one"), self.idl.Detailed(self.idl.SAMPLE.nested), self.undeclared][how - 1]

    def note(self, text: str) -> None:
        self.text = text

    def last_note(self) -> str:
        return self.text


def check(idl: Any, client: Any, application_exception: type[Exception], text: str) -> None:
    sample = client.exchange(idl.SAMPLE)
    assert is_sample(idl, sample), sample
    client.ping()
    for size in [0, *(1 << shift for shift in range(18))]:
        data = bytes(n % 256 for n in range(size))
        assert client.reverse(data) == data[::-1]
    assert client.subtract(2**32 + 1, -5) == 2**32 + 6
    with raises(idl.Refusal) as caught:
        client.fail(1)
    assert caught[0].code == 1001
    with raises(idl.Detailed) as caught:
        client.fail(2)
    assert caught[0].nested == idl.SAMPLE.nested
    with raises(application_exception):
        client.fail(3)
    client.fail(0)
    client.note(text)
    assert client.last_note() == text


def is_sample(idl: Any, sample: Any) -> bool:
    # thriftpy2 reads a set as a list.
    sample.members = set(sample.members)
    return bool(vars(sample) == {**vars(idl.SAMPLE), "members": set(idl.SAMPLE.members)})


@contextlib.contextmanager
def raises(expected: type[Exception]) -> Iterator[list[Any]]:
    caught: list[Any] = []
    try:
        yield caught
    except expected as exception:
        caught.append(exception)
    assert caught, f"no {expected.__name__} was raised"
