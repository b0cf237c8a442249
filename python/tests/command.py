"""Running the `zshard` command that the package installs."""

import json
import os
import sys
import tempfile

from zshard._native import run_command

# For tests that need a process of its own.
COMMAND = [sys.executable, "-m", "zshard"]


def run(*arguments, status=0):
    """Runs the command in this process, checks its exit status, and returns its JSON."""
    with tempfile.TemporaryFile() as output:
        saved = os.dup(1)
        os.dup2(output.fileno(), 1)
        try:
            found = run_command(["zshard", *map(str, arguments), "--json"])
        finally:
            os.dup2(saved, 1)
            os.close(saved)
        output.seek(0)
        report = json.load(output)
    assert found == status, report
    return report


def convert(source, target, *flags):
    """Converts, has `diff` find the two equal, and returns the ways in which the arrays were copied."""
    report = run("convert", source, target, "--no-sync", *flags)
    assert run("diff", source, target) == {"equal": True, "differences": []}
    return {array["method"] for array in report["arrays"]}
