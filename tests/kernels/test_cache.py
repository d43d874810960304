"""The cache of compiled kernels is mended, whatever has happened to it."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np
from cofollow.kernels import packing
assert packing.unpack_counts(packing.pack_counts(np.arange(99))).tolist() == [*range(99)]
print(sum(packing._encode.stats.cache_misses.values()))
"""


@pytest.mark.slow
def test_zeros_in_the_machine_code_are_never_run(tmp_path):
    def compiled():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        return int(subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment))

    assert (compiled(), compiled()) == (1, 0)
    for file in tmp_path.rglob("packing*.nbc"):
        content = file.read_bytes()
        start = content.index(b"\x7fELF") + 64
        file.write_bytes(content[:start] + bytes(512) + content[start + 512 :])
    assert (compiled(), compiled()) == (1, 0)
