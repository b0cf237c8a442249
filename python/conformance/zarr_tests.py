#!/usr/bin/env python3
"""Runs zarr-python's own tests on zshard's codec pipeline.

    zarr_tests.py [--cache DIR] [--examples N] [PYTEST ARGUMENT ...]

The tests are those of the installed zarr, from its source distribution, which pip fetches once. The run fails
if a test does, or if under 95% of the reads and writes reach the engine.
"""

from __future__ import annotations

import argparse
import collections
import importlib.metadata
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

FILES = ["test_codecs", "test_indexing.py", "test_array.py", "test_v2.py", "test_properties.py"]
LEAST_SHARE = 0.95

# zarr's strategies pass `draw` a label, which later releases refuse.
HYPOTHESIS = "hypothesis==6.168.3"

SPIES = "mocks the store's get_ranges to see how zarr's own sharding code calls it"
WORDING = "expects zarr's own words in the ValueError of scale_offset"
# Tests that inspect zarr's own pipeline, and what they look at.
LEFT_OUT = {
    "test_sharding_multiple_chunks_partial_shard_read": SPIES,
    "test_sharding_duplicate_read_indexes": SPIES,
    "test_sharding_partial_shard_read__index_chunk_slice_fails": "patches zarr's private _ShardIndex",
    "test_sharding_partial_shard_read__chunk_load_fails": SPIES,
    "test_load_partial_shard_forwards_global_config_to_get_ranges": SPIES,
    "test_load_partial_shard_per_array_config_overrides_global": SPIES,
    "test_load_partial_shard_uses_config_defaults": SPIES,
    "test_uint64_encode_rejects_underflow": WORDING,
    "test_integer_decode_rejects_non_exact_division": WORDING,
    "test_encode_rejects_signed_integer_overflow": WORDING,
    "test_encode_rejects_unsigned_integer_underflow": WORDING,
    "test_decode_rejects_integer_overflow_on_offset_add": WORDING,
    "test_encoded_subchunk_write_order[unordered]": "expects the order that zarr's pipeline picks",
}
if importlib.metadata.version("zarr").startswith("3.1."):
    LEFT_OUT["test_create_array_with_data_num_gets"] = "expects zarr's read of each shard that it replaces"


class Plugin:
    """Leaves out the tests above, and sets how many examples a property gets."""

    def __init__(self, examples: int | None) -> None:
        self.examples = examples
        self.left_out: collections.Counter[str] = collections.Counter()

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        def name(item: pytest.Item) -> str:
            return item.name if item.name in LEFT_OUT else item.name.partition("[")[0]

        dropped = [item for item in items if name(item) in LEFT_OUT]
        items[:] = [item for item in items if name(item) not in LEFT_OUT]
        self.left_out.update(map(name, dropped))
        config.hook.pytest_deselected(items=dropped)

    def pytest_sessionstart(self) -> None:
        from hypothesis import settings

        if self.examples:
            settings.register_profile("shorter", settings.default, max_examples=self.examples)
            settings.load_profile("shorter")


def pip(command: str, *arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "pip", command, "--quiet", *arguments], check=True)


def install_hypothesis(cache: Path) -> Path:
    """A folder that holds the release which zarr's tests need. The environment keeps its own."""
    folder = cache / f"{HYPOTHESIS.replace('==', '-')}-{sys.implementation.cache_tag}"
    if not folder.exists():
        pip("install", "--target", str(folder), HYPOTHESIS)
    return folder


def fetch(cache: Path) -> Path:
    """The unpacked source distribution of the installed zarr."""
    version = importlib.metadata.version("zarr")
    source, archive = cache / f"zarr-{version}", cache / f"zarr-{version}.tar.gz"
    if not archive.exists():
        pip("download", "--no-deps", "--no-binary", "zarr", "--dest", str(cache), f"zarr=={version}")
    with tarfile.open(archive) as tar:
        tar.extractall(cache, filter="data")
    return source


def report(plugin: Plugin) -> bool:
    """Prints what was left out and where the calls went. Returns whether enough reached the engine."""
    from zshard.pipeline import call_counts

    for name, cases in plugin.left_out.items():
        print(f"left out: {name} ({cases} cases): {LEFT_OUT[name]}")
    calls = call_counts()
    total, ours = calls.total(), calls.pop("zshard", 0)
    for reason, count in calls.most_common():
        print(f"{count} calls fell back: {reason}")
    print(f"{ours} of {total} calls reached Rust ({ours / max(total, 1):.2%})")
    return ours >= LEAST_SHARE * max(total, 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cache", type=Path, default=Path(__file__).parents[2] / "target/zarr-tests")
    parser.add_argument("--examples", type=int, help="for each property; by default zarr's own 300")
    arguments, rest = parser.parse_known_args()
    cache = arguments.cache.resolve()
    os.chdir(fetch(cache))
    sys.path[:0] = [os.getcwd(), str(install_hypothesis(cache))]
    os.environ.update(ZARR_CODEC_PIPELINE__PATH="zshard.pipeline.Pipeline", HYPOTHESIS_PROFILE="ci")
    has_paths = any(argument.startswith("tests/") for argument in rest)
    paths = [] if has_paths else [f"tests/{name}" for name in FILES]
    plugin = Plugin(arguments.examples)
    # zarr's own options need plugins that these tests do not use.
    status = pytest.main(["-q", "-o", "addopts=", "--run-slow-hypothesis", *paths, *rest], [plugin])
    return int(not report(plugin) or status != pytest.ExitCode.OK)


if __name__ == "__main__":
    sys.exit(main())
