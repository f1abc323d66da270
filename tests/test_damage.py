"""Damaged input ends in a result or a clear error: no panic, hang or runaway allocation. $MARQUET_TRIALS tries more."""

import os
import subprocess
import sys

import pytest

from bench.harness import ROOT
from tests.damage import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_damage(samples, target):
    command = [sys.executable, "-m", "tests.damage", samples, target, "0", os.environ.get("MARQUET_TRIALS", "100")]
    assert subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, text=True) == ""
