"""Output to open descriptors, and cleanup after a signal."""

import os
import signal
import subprocess
import sys

import pytest

from lineal._utils.atomic_write import write_atomically

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and POSIX signals")

SIGNAL_SCRIPT = """
import signal, sys
from lineal._utils.atomic_write import write_atomically

signal.signal(int(sys.argv[2]), getattr(signal, sys.argv[3]))
with write_atomically(sys.argv[1]) as path:
    path.write_text("new")
    signal.raise_signal(int(sys.argv[2]))
"""


@pytest.mark.parametrize("mode", ["a", "w"])
@pytest.mark.parametrize("directory", ["/dev/fd", "/proc/self/fd"])
@pytest.mark.parametrize("use_symlink", [False, True])
def test_descriptor_path_keeps_earlier_and_later_output(tmp_path, mode, directory, use_symlink):
    with open(tmp_path / "log", mode, buffering=1) as stream:
        path = f"{directory}/{stream.fileno()}"
        if use_symlink:
            os.symlink(path, path := tmp_path / "link.csv")
        stream.write("before\n")
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("rows\n")
        stream.write("after\n")
    assert (tmp_path / "log").read_text() == "before\nrows\nafter\n"


@pytest.mark.parametrize(
    ("name", "handler", "status", "content"),
    [
        ("SIGTERM", "SIG_DFL", 143, "old"),
        ("SIGHUP", "SIG_DFL", 129, "old"),
        ("SIGHUP", "SIG_IGN", 0, "new"),
    ],
)
def test_signal_leaves_no_partial_file(tmp_path, name, handler, status, content):
    (path := tmp_path / "out.csv").write_text("old")
    command = [sys.executable, "-c", SIGNAL_SCRIPT, path, str(int(signal.Signals[name])), handler]
    assert subprocess.run(command, timeout=60).returncode == status
    assert (os.listdir(tmp_path), path.read_text()) == (["out.csv"], content)
