"""The disk cache of kernels, with damaged files and changed dependencies."""

import shutil

import pytest
from numba.core import config

from lineal._numba import cache
from lineal._numba.jit import compile_inline, compile_kernel

KERNEL_SOURCE = "def kernel(x):\n    return helper(x)\n"


@pytest.fixture
def make_kernel(tmp_path, monkeypatch):
    """Compile one unchanged kernel file anew, with a helper from another module."""
    monkeypatch.setattr(config, "CACHE_LOCATOR_CLASSES", "")
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    (path := tmp_path / "kernel.py").write_text(KERNEL_SOURCE)

    def compile_source(expression="x + STEP", step=1):
        helpers = {"__name__": "lineal._numba.jit", "STEP": step}
        exec(f"def helper(x): return {expression}", helpers)
        namespace = {"__name__": "lineal._numba.jit", "helper": compile_inline(helpers["helper"])}
        exec(compile(KERNEL_SOURCE, path, "exec"), namespace)
        return compile_kernel(namespace["kernel"])

    return compile_source


def assert_result(kernel, expected, is_cached):
    assert (kernel(10), bool(kernel.stats.cache_hits)) == (expected, is_cached)


def test_change_of_helper_constant_or_version_invalidates_the_cache(make_kernel, monkeypatch):
    assert_result(make_kernel(), 11, is_cached=False)
    assert_result(make_kernel(), 11, is_cached=True)
    assert_result(make_kernel("x - STEP"), 9, is_cached=False)
    assert_result(make_kernel(step=2), 12, is_cached=False)
    monkeypatch.setattr(cache, "__version__", "99")
    assert_result(make_kernel(), 11, is_cached=False)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:99], lambda x: x[:200] + bytes(50) + x[250:]]
)
def test_damaged_file_is_replaced(make_kernel, tmp_path, pattern, damage):
    make_kernel()(10)
    [path] = tmp_path.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert make_kernel()(10) == 11
    assert_result(make_kernel(), 11, is_cached=True)


def test_data_file_of_another_kernel_is_not_loaded(make_kernel, tmp_path):
    make_kernel()(10), make_kernel(step=2)(10)
    first, second = sorted(tmp_path.rglob("*.nbc"))
    shutil.copy(second, first)
    assert_result(make_kernel(), 11, is_cached=False)


def test_kernel_runs_if_the_cache_becomes_unwritable(make_kernel, tmp_path):
    kernel = make_kernel()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    assert_result(kernel, 11, is_cached=False)
