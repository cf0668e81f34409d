"""Hashes that are the same in every process, unlike Python's own."""

from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from lineal._utils.labels import factorize, split_group_columns
from lineal._utils.types import Array, Floats

Keys = NDArray[np.uint64]
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def mix_bits(state: Keys) -> Keys:
    """Apply SplitMix64's finalizer. It runs on arrays and, compiled by Numba, on one number."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def hash_integers(integers: Array) -> Keys:
    """Return the first SplitMix64 output for each integer as the seed."""
    return mix_bits(integers.astype(np.uint64) + _GOLDEN_GAMMA)


def hash_to_uniform(indices: Keys) -> Floats:
    """Return the SplitMix64 outputs at `indices`, from seed 0, as numbers in [0, 1)."""
    return (mix_bits((indices + np.uint64(1)) * _GOLDEN_GAMMA) >> np.uint64(11)) * 2.0**-53


def hash_groups(groups: object) -> Keys:
    """Return a key for each row that depends only on its group's label."""
    labels, codes = factorize(split_group_columns(groups)[0], "groups")
    if labels.dtype.kind in "biuf":
        floats = labels.astype(np.float64) + 0.0
        integers = floats.view(np.uint64)
        if labels.dtype.kind in "iu":  # long IDs would round to the same float
            integers = np.where(np.abs(floats) < 2**53, integers, labels.astype(np.uint64))
    else:
        texts = (str(label).encode(errors="replace") for label in labels.tolist())
        digests = b"".join(blake2b(text, digest_size=8).digest() for text in texts)
        integers = np.frombuffer(digests, "<u8")
    return np.asarray(hash_integers(integers)[codes])
