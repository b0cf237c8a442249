"""The Python and command-line examples in the README and the manual run."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import TIMEOUT

import zshard

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?P<skip><!-- no-run -->\s*)?^```python\n(?P<code>.*?)^```$", re.DOTALL | re.MULTILINE)


def script(page):
    """The page's examples in order, each on the lines where the page has it."""
    text, source = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        if not block["skip"]:
            source += "\n" * (text.count("\n", 0, block.start("code")) - source.count("\n")) + block["code"]
    return source


PAGES = [page for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))] if script(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    file = tmp_path / f"{page.stem}_md.py"
    file.write_text(script(page), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, file], cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", ["README.md", "docs/cli.md"])
def test_commands_run(page, tmp_path):
    values = np.ones((4, 16, 16), "uint16")
    zshard.create_group(tmp_path / "old.zarr", zarr_format=2).create_array("heat", data=values)
    zshard.create(tmp_path / "planes.zarr", data=values, chunks=(1, 16, 16))
    zshard.create(tmp_path / "climate.zarr", data=values, dimension_names=("time", "lat", "lon"))
    zshard.create(tmp_path / "volume.zarr", shape=(128, 520, 64), dtype="uint16")
    np.save(tmp_path / "volume.npy", values)
    blocks = re.findall(
        r"^```sh\n(.*?)^```$", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )
    # A folder stands in for the bucket.
    lines = re.findall(r"^zshard .*", "".join(blocks).replace("s3://", ""), re.MULTILINE)
    assert lines
    for line in lines:
        command = [sys.executable, "-m", *shlex.split(line, comments=True)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT)
        assert done.returncode == 0, f"{line}: {done.stderr}"
