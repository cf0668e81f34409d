"""A disk cache of kernels that never fails a compilation, and never returns outdated code.

Numba's own cache watches only the kernel's file, and propagates every error of its files.
"""

import hashlib
import inspect
import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

from lineal._utils.version import __version__

# For each stub, the function that selects its compiled body.
OVERLOADS: dict[Callable[..., Any], Callable[..., Any]] = {}
# The compiler options and SIMD types of this package affect kernels that do not name them.
_PACKAGE_CHECKSUMS = [
    zlib.crc32(x.read_bytes()) for x in sorted(Path(__file__).parent.glob("*.py"))
]


def _iter_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_code(constant)


def _iter_dependencies(value: Any, visited: set[object]) -> Iterator[object]:
    """Yield the constants and the bytecode of lineal's functions that `value` refers to."""
    if isinstance(value, int | float | str | bytes):
        yield value
    elif isinstance(value, tuple | frozenset):
        for item in value if isinstance(value, tuple) else sorted(value, key=repr):
            yield from _iter_dependencies(item, visited)
    elif callable(value) and isinstance(function := inspect.unwrap(value), FunctionType):
        if function in visited or (visited and not function.__module__.startswith("lineal.")):
            return
        visited.add(function)
        codes = list(_iter_code(function.__code__))
        names = tuple(name for code in codes for name in code.co_names)
        referenced = [function.__globals__.get(name) for name in names]
        for module in [x for x in referenced if isinstance(x, ModuleType)]:
            if module.__name__.startswith("lineal."):
                referenced += [vars(module).get(name) for name in names]
        referenced += [cell.cell_contents for cell in function.__closure__ or ()]
        referenced += [(code.co_code, code.co_consts) for code in codes]
        referenced += [names, function.__defaults__, OVERLOADS.get(function)]
        yield from _iter_dependencies(tuple(referenced), visited)


class _VerifiedCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """Stores a checksum and the key with each kernel, since LLVM crashes on damaged code.

    The key detects an index that refers to another kernel's file, after concurrent or failed saves.
    """

    def save(self, key: object, data: object) -> None:
        payload = dumps((key, data))
        super().save(key, (zlib.crc32(payload), payload))

    def load(self, key: object) -> Any:
        checksum, payload = super().load(key) or (None, b"")
        if zlib.crc32(payload) != checksum:
            return None
        stored_key, data = pickle.loads(payload)
        return data if stored_key == key else None

    def _load_index(self) -> Any:
        try:
            return dict(super()._load_index())
        except Exception:  # unpickling damaged bytes can raise anything; the next save replaces it
            return {}


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Raises RuntimeError or OSError on construction if no cache directory is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp(), __version__, _PACKAGE_CHECKSUMS
        self._cache_file = _VerifiedCacheFile(self._cache_path, self._impl.filename_base, stamp)

    def _index_key(self, signature: object, codegen: object) -> tuple[object, ...]:
        dependencies = repr(list(_iter_dependencies(self._py_func, set())))
        digest = hashlib.sha256(dependencies.encode()).hexdigest()
        return *super()._index_key(signature, codegen), digest

    def load_overload(self, signature: object, target_context: object) -> Any:
        with suppress(Exception):  # a cache miss, so that the kernel is compiled and saved again
            return super().load_overload(signature, target_context)

    def save_overload(self, signature: object, result: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)
