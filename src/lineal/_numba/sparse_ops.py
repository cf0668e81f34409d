"""Operations on a range of sparse entries and a dense vector. Arrays are passed as pointers."""

from typing import Any

from lineal._numba.intrinsics import prefetch
from lineal._numba.jit import compile_inline

_PREFETCH_DISTANCE = 256  # in entries; the hardware prefetcher does not reach this far


@compile_inline
def gather_dot(data: Any, indices: Any, start: Any, stop: Any, vector: Any) -> float:
    """Return the sum of data * vector[indices] over the entries in [start, stop)."""
    a = b = c = d = 0.0
    while start + 4 <= stop:
        prefetch(data, start + _PREFETCH_DISTANCE)
        prefetch(indices, start + _PREFETCH_DISTANCE)
        a += data[start] * vector[indices[start]]
        b += data[start + 1] * vector[indices[start + 1]]
        c += data[start + 2] * vector[indices[start + 2]]
        d += data[start + 3] * vector[indices[start + 3]]
        start += 4
    while start < stop:
        a += data[start] * vector[indices[start]]
        start += 1
    return (a + b) + (c + d)


@compile_inline
def scatter_add(data: Any, indices: Any, start: Any, stop: Any, factor: float, vector: Any) -> None:
    """Add factor * data to vector[indices], over the entries in [start, stop)."""
    while start + 4 <= stop:
        prefetch(data, start + _PREFETCH_DISTANCE)
        prefetch(indices, start + _PREFETCH_DISTANCE)
        for index in (start, start + 1, start + 2, start + 3):
            vector[indices[index]] += factor * data[index]
        start += 4
    while start < stop:
        vector[indices[start]] += factor * data[start]
        start += 1
