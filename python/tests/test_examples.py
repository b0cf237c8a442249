"""The scripts in python/examples run, and find what they should."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import TIMEOUT

FINDINGS = {
    "climate.py": "10 days; since 4 January the equator averages 300.6 K",
    "microscope.py": "the bead is at z=40, x=150",
    "training_loader.py": "320 of 320 crops match their labels",
}


@pytest.mark.parametrize(
    "script", sorted(Path(__file__).parents[1].glob("examples/*.py")), ids=lambda p: p.name
)
def test_example(script):
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.strip() == FINDINGS[script.name]
