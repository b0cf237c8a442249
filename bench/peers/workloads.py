"""The reference workloads: what is stored, what is timed, and what the result must be."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from zarr.codecs import ZstdCodec

Box = tuple[slice, ...]


def ramp(shape: tuple[int, ...]) -> np.ndarray:
    """Highly compressible uint16: x + y*y/32 + z**3, wrapping."""
    z, y, x = (np.arange(n, dtype=np.uint64) for n in shape)
    plane = (x[None, :] + y[:, None] ** 2 // 32).astype(np.uint16)
    return plane[None] + (z**3).astype(np.uint16)[:, None, None]


def noisy(shape: tuple[int, ...], dtype: str = "uint16") -> np.ndarray:
    """Like a microscope's output: a smooth signal under four bits of noise."""
    z, y, x = (np.arange(n) for n in shape)
    plane = (100 + 40 * np.sin(y / 50)[:, None] + 40 * np.cos(x / 70)[None, :]).astype(dtype)
    data = np.random.default_rng(0).integers(0, 16, shape, dtype=dtype)
    data += plane[None]
    data += (z % 32).astype(dtype)[:, None, None]
    return data


def first_index(shape: tuple[int, ...]) -> np.ndarray:
    """Every element is its first coordinate, as float32."""
    data = np.empty(shape, dtype=np.float32)
    data[:] = np.arange(shape[0], dtype=np.float32)[:, None, None]
    return data


@dataclass(frozen=True)
class Dataset:
    make: Callable[[], np.ndarray]
    layout: dict[str, Any]  # arguments of zarr.create_array


def sharded(shards: tuple[int, ...], edge: int, level: int | None) -> dict[str, Any]:
    compressors = None if level is None else ZstdCodec(level=level)
    return {"shards": shards, "chunks": (edge,) * 3, "compressors": compressors}


BLOSCLZ = {"id": "blosc", "cname": "blosclz", "clevel": 9, "shuffle": 0}

DATASETS = {
    "tiny": Dataset(lambda: noisy((64,) * 3, "uint8"), sharded((32,) * 3, 1, None)),
    "ramp": Dataset(lambda: ramp((1024,) * 3), sharded((256,) * 3, 64, 0)),
    "noisy": Dataset(lambda: noisy((256, 1024, 1024)), sharded((256,) * 3, 32, 1)),
    "raw": Dataset(lambda: noisy((256, 1024, 1024)), sharded((256,) * 3, 32, None)),
    "giant": Dataset(lambda: noisy((1024,) * 3, "uint8"), sharded((1024,) * 3, 32, 1)),
    "stack": Dataset(lambda: noisy((64, 1024, 1024)), sharded((64, 512, 512), 32, 1)),
    "chapel": Dataset(
        lambda: first_index((1000,) * 3),
        {"chunks": (100,) * 3, "zarr_format": 2, "compressors": BLOSCLZ},
    ),
}


def cubes(shape: tuple[int, ...], count: int, edge: int, align: int) -> list[Box]:
    highs = [(n - edge) // align + 1 for n in shape]
    corners = np.random.default_rng(1).integers(0, highs, (count, len(shape))) * align
    return [tuple(slice(c, c + edge) for c in corner) for corner in corners.tolist()]


def whole(shape: tuple[int, ...]) -> list[Box]:
    return [tuple(slice(0, n) for n in shape)]


def planes(shape: tuple[int, ...]) -> list[Box]:
    return [(slice(z, z + 1), slice(0, shape[1]), slice(0, shape[2])) for z in range(shape[0])]


def points(shape: tuple[int, ...]) -> list[tuple[np.ndarray, ...]]:
    rng = np.random.default_rng(2)
    return [tuple(rng.integers(0, n, 5000) for n in shape)]


@dataclass(frozen=True)
class Workload:
    """One call for each selection, in turn.

    `read` and `update` start from the stored dataset, `fill` from an empty array.
    """

    dataset: str
    kind: str  # "read", "fill" or "update"
    selections: Callable[[tuple[int, ...]], list[Any]]
    target: float  # the fastest peer's time over zshard's


WORKLOADS = {
    "tiny-read-shard": Workload("tiny", "read", lambda s: [(slice(0, 32),) * 3], 60),
    "tiny-read-one": Workload("tiny", "read", lambda s: cubes(s, 200, 1, 1), 30),
    "tiny-write-one": Workload("tiny", "update", lambda s: cubes(s, 10, 1, 1), 5),
    "scan-ramp": Workload("ramp", "read", whole, 2),
    "scan-noisy": Workload("noisy", "read", whole, 2),
    "scan-raw": Workload("raw", "read", whole, 6),
    "store-ramp": Workload("ramp", "fill", whole, 1.2),
    "store-noisy": Workload("noisy", "fill", whole, 1.3),
    "random-chunks": Workload("giant", "read", lambda s: cubes(s, 1000, 32, 32), 5),
    "random-crops": Workload("noisy", "read", lambda s: cubes(s, 256, 48, 1), 1.75),
    "random-points": Workload("giant", "read", points, 2.3),
    "patch": Workload("giant", "update", lambda s: cubes(s, 3, 32, 32), 2.5),
    "planes": Workload("stack", "fill", planes, 1.5),
    "chapel-write": Workload("chapel", "fill", whole, 2),
    "chapel-read": Workload("chapel", "read", whole, 2),
}
