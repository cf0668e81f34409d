import numpy as np

from lineal._utils.hashing import hash_groups, hash_integers, hash_to_uniform


def test_hashes_match_the_published_splitmix64_sequence():
    expected = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
    assert hash_integers(np.array([0]))[0] == expected[0]
    uniform = hash_to_uniform(np.arange(2, dtype=np.uint64))
    assert uniform.tolist() == [(value >> 11) / 2**53 for value in expected]


def test_labels_that_collide_in_32_bits_get_distinct_keys():
    assert len(set(hash_groups(["plumless", "buckeroo"]))) == 2


def test_key_depends_only_on_the_label():
    assert hash_groups(["b", "a"])[1] == hash_groups(["a", "c", "d"])[0]
    assert hash_groups([2, 7])[0] == hash_groups([2.0, 0.5])[0]
