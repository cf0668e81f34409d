"""Partitioned data: in memory, streamed from a temporary file, or on a Dask cluster."""

from lineal.partitions.base import Dataset, InMemory, Partitions, add_nested, label_row_errors
from lineal.partitions.dask import DaskPartitions, as_partitions, is_dask, map_row_blocks
from lineal.partitions.local import LocalPartitions

__all__ = [
    "DaskPartitions",
    "Dataset",
    "InMemory",
    "LocalPartitions",
    "Partitions",
    "add_nested",
    "as_partitions",
    "is_dask",
    "label_row_errors",
    "map_row_blocks",
]
