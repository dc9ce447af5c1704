"""What a command and its worker process say to each other."""

import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

_HEADER_BYTES = 8


class KeptList(NamedTuple):
    """Stands for a long list, such as a fixture's chunks, which travels only the first time."""

    number: int
    items: list[Any] | None = None


def pack(*message: Any) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(body).to_bytes(_HEADER_BYTES) + body


def unpack(received: bytearray) -> Iterator[Any]:
    """Takes each whole message off the front."""
    while len(received) >= _HEADER_BYTES:
        end = _HEADER_BYTES + int.from_bytes(received[:_HEADER_BYTES])
        if len(received) < end:
            return
        body = received[_HEADER_BYTES:end]
        del received[:end]
        yield pickle.loads(body)
