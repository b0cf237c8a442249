"""The Python examples in the README and the manual run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import TIMEOUT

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
