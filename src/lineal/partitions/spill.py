"""A temporary file that stores partitions between passes."""

import mmap
import pickle
import tempfile
import threading
import weakref
from typing import Generic, NamedTuple

from lineal.partitions.base import PartitionT

_BUFFER_ALIGNMENT = 64  # bytes: a cache line, and the widest SIMD load


class SpillEntry(NamedTuple):
    """The location of one partition in a spill file."""

    start: int
    buffers: list[slice]  # relative to `start`: each array's memory, then the pickle stream


class SpillFile(Generic[PartitionT]):
    """Pickled partitions in an unlinked file, which is freed however the process ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._lock, self._end = threading.Lock(), 0
        weakref.finalize(self, self._file.close)

    def write(self, partition: PartitionT) -> SpillEntry:
        """Append `partition`. Several threads may call this at once."""
        arrays: list[pickle.PickleBuffer] = []
        stream = pickle.dumps(partition, protocol=5, buffer_callback=arrays.append)
        with self._lock:
            self._end += -self._end % mmap.ALLOCATIONGRANULARITY
            entry = SpillEntry(self._end, [])
            for buffer in [*(array.raw() for array in arrays), memoryview(stream)]:
                self._end += -self._end % _BUFFER_ALIGNMENT
                offset = self._file.seek(self._end) - entry.start
                entry.buffers.append(slice(offset, offset + len(buffer)))
                self._end += len(buffer)
                self._write_buffer(buffer)
        return entry

    def _write_buffer(self, buffer: memoryview) -> None:
        try:
            while len(buffer):
                buffer = buffer[self._file.write(buffer) :]
        except OSError as error:
            raise OSError(
                f"Cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. "
                "Free some space there, or set TMPDIR to a directory that has more."
            ) from None

    def read(self, entry: SpillEntry) -> PartitionT:
        """Load a partition. Its arrays are read-only memory maps, resident only while in use."""
        length = entry.buffers[-1].stop
        view = memoryview(
            mmap.mmap(self._file.fileno(), length, access=mmap.ACCESS_READ, offset=entry.start)
        )
        *arrays, stream = (view[buffer] for buffer in entry.buffers)
        partition: PartitionT = pickle.loads(stream, buffers=arrays)
        return partition
