"""Has the library compile, or run, a program that someone dumped."""

import ctypes
from collections.abc import Sequence

from softtpu._arrays import Array
from softtpu._library import library_path

_Emit = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.POINTER(ctypes.c_char), ctypes.c_size_t)


def open_program(
    contents: bytes,
    replicas: int,
    partitions: int,
    runs: bool,
    inputs: Sequence[Array],
    slice_name: str | None = None,
) -> tuple[str, list[Array]]:
    """Returns what there is to say, and the results. A count of 0 leaves it to the program."""
    emitted: list[Array] = []
    count = len(inputs)
    ctypes.CDLL(library_path()).SoftTpu_OpenProgramFile(
        contents,
        ctypes.c_size_t(len(contents)),
        (slice_name or "").encode(errors="replace"),
        ctypes.c_int64(replicas),
        ctypes.c_int64(partitions),
        ctypes.c_bool(runs),
        ctypes.c_size_t(count),
        (ctypes.c_char_p * count)(*(array.type.encode() for array in inputs)),
        (ctypes.c_char_p * count)(*(array.data for array in inputs)),
        (ctypes.c_size_t * count)(*(len(array.data) for array in inputs)),
        _Emit(lambda kind, data, size: emitted.append(Array(kind.decode(), data[:size]))),
    )
    (kind, message), *results = emitted
    if kind == "error":
        raise ValueError(message.decode(errors="replace"))
    return message.decode(errors="replace"), results
