"""Batches of crops for training."""

from __future__ import annotations

import operator
import sys
from collections.abc import Generator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from zshard import _native
from zshard._batch_memory import Allocate, CallersMemory, OwnMemory
from zshard._native import Array
from zshard._options import Lengths

__all__ = ["Batch", "Loader"]


class Batch(NamedTuple):
    """Some crops of each source. Nothing overwrites them while they, or views of them, are held.

    Attributes:
        data: For each source, its crops along a new first axis.
        origins: A row for each crop: where it begins along the cropped axes.
        volumes: The volume that each crop came from.
        buffers: For each source, what `allocate` returned; empty without it.
    """

    data: tuple[NDArray[Any], ...]
    origins: NDArray[np.int64]
    volumes: NDArray[np.int64]
    buffers: tuple[Any, ...]


class Loader:
    """Batches of crops, decoded ahead by threads. The same arguments always give the same batches.

    Iterating gives one epoch. By default that is each tile of the crop's shape once; a tile that would pass
    the edge moves back to end at it.

    Args:
        sources: Arrays that are cropped alike, such as `[image, labels]`. For many volumes, each source is a
            list of arrays: `[images, labels]`.
        crop: The lengths of a crop. Axes that it does not span are taken whole.
        batch_size: The crops of a batch.
        samples: Draws so many crops an epoch, over all ranks, at uniform random origins.
        origins: Takes a crop at each row instead.
        volumes: The volume of each row of `origins`, if there are several.
        axes: The axes that `crop` spans, by number or by name. The default is the leading ones.
        seed: Decides the draws and their order, with the epoch. All ranks need the same.
        shuffle: `"exact"` for independent draws or a full permutation. `"window"` takes crops from a few
            moving regions that fit in `memory`: each chunk is decoded about once, and batches are less mixed.
            None for no shuffling.
        memory: The bytes for batches, kept chunks and reading ahead.
        rank, world_size: Which share of each epoch to take. Ranks get disjoint samples and equally many
            batches, of which the last two may be short. Only a batch size of 1 drops any: fewer than one for
            each rank.
        drop_last: Drops the samples that do not make a full batch on every rank.
        dtype: The type to cast to, or a list with a type or None for each source.
        allocate: `allocate(shape, dtype)` returns the memory for one source of one batch, such as a pinned
            tensor.
    """

    __module__ = "zshard"

    def __init__(
        self,
        sources: Array | Sequence[Array | Sequence[Array]],
        crop: Lengths,
        batch_size: int,
        *,
        samples: int | None = None,
        origins: ArrayLike | None = None,
        volumes: ArrayLike | None = None,
        axes: int | str | Sequence[int | str] | None = None,
        seed: int = 0,
        shuffle: Literal["exact", "window"] | None = "exact",
        memory: int | str = "1GiB",
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
        dtype: DTypeLike | Sequence[DTypeLike | None] | None = None,
        allocate: Allocate | None = None,
    ) -> None:
        if allocate is not None and not callable(allocate):
            raise TypeError(f"allocate must be a function, not {allocate!r}")
        arrays = [_arrays(source) for source in _listed(sources)]
        self._sources = list(zip(arrays, _dtypes(dtype, len(arrays)), strict=True))
        counts = {"batch_size": batch_size, "seed": seed, "rank": rank, "world_size": world_size}
        self._arguments = {
            **{name: _count(name, value) for name, value in counts.items()},
            "crop": crop,
            "samples": None if samples is None else _count("samples", samples),
            "origins": None if origins is None else _indices("origins", origins, 2),
            "volumes": None if volumes is None else _indices("volumes", volumes, 1).astype(np.uintp),
            "axes": None if axes is None else [_axis(axis) for axis in np.array(axes, object, ndmin=1)],
            "shuffle": shuffle,
            "memory": memory,
            "drop_last": bool(drop_last),
        }
        self._allocate = allocate
        self._native = _native.Loader(self._sources, self._arguments)
        self._dtypes = [arrays[0].dtype if cast is None else cast for arrays, cast in self._sources]
        self._epoch = 0
        # The batches done, in a list shared with the latest iterator, and whether the next starts there.
        self._done, self._resumes = [0], False
        # PyTorch knows an iterable data set only by its class.
        if (torch_data := sys.modules.get("torch.utils.data")) is not None:
            torch_data.IterableDataset.register(Loader)

    def __len__(self) -> int:
        """The batches of an epoch, which are equally many on every rank."""
        return self._native.batches

    def __iter__(self) -> Generator[Batch, None, None]:
        """The epoch's batches, from its start or once from a loaded state. Dropping it stops the threads."""
        self._done, self._resumes = [self._done[0] if self._resumes else 0], False
        return self._batches(self._epoch, self._done)

    def _batches(self, epoch: int, done: list[int]) -> Generator[Batch, None, None]:
        allocate = self._allocate
        memory = OwnMemory(self._dtypes) if allocate is None else CallersMemory(self._dtypes, allocate)
        worker, workers = _torch_worker()
        for lent, origins, volumes in self._native.resume(epoch, done[0] + worker, workers, memory):
            done[0] = min(done[0] + workers, len(self))
            data, buffers = zip(*lent, strict=True)
            yield Batch(data, origins, volumes, () if allocate is None else buffers)

    @property
    def epoch(self) -> int:
        """The epoch that iterating gives. Only `set_epoch` and `load_state_dict` change it."""
        return self._epoch

    @property
    def decoded_bytes(self) -> int:
        """The bytes of the chunks that this process has decoded for the loader so far."""
        return self._native.decoded_bytes

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch. Each has other draws and another order. A state loaded for it is kept."""
        if (epoch := _count("epoch", epoch)) != self._epoch:
            self._epoch, self._done, self._resumes = epoch, [0], False

    def state_dict(self) -> dict[str, int | str]:
        """The place after the batches given so far. It fits JSON, and serves every rank."""
        return {
            "epoch": self._epoch,
            "batch": self._done[0],
            "fingerprint": f"{self._native.fingerprint:016x}",
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next iteration go on from `state`, without reading what it skips.

        Raises:
            ValueError: If the state comes from a loader whose batches differ.
        """
        if missing := [key for key in self.state_dict() if key not in state]:
            raise ValueError(f"this is not a loader's state: it lacks {missing}")
        if state["fingerprint"] != self.state_dict()["fingerprint"]:
            raise ValueError(
                "the state is of a loader with other batches: the shapes, crop, batch_size, samples, "
                "origins, seed, shuffle, world_size and drop_last must be the same, and for a window also "
                "the memory and the chunks"
            )
        epoch, batch = _count("epoch", state["epoch"]), _count("batch", state["batch"])
        if batch > len(self):
            raise ValueError(f"the state is at batch {batch}, but an epoch has {len(self)}")
        self._epoch, self._done, self._resumes = epoch, [batch], True

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_native": None, "_done": self._done.copy()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._native = _native.Loader(self._sources, self._arguments)

    def __repr__(self) -> str:
        crop, shuffle = self._arguments["crop"], self._arguments["shuffle"]
        return f"<zshard.Loader crop={crop} shuffle={shuffle!r} batches={len(self)} epoch={self._epoch}>"


def _torch_worker() -> tuple[int, int]:
    """This process's number among PyTorch's workers, and their count. They give the batches in turns."""
    torch_data = sys.modules.get("torch.utils.data")
    info = None if torch_data is None else torch_data.get_worker_info()
    return (0, 1) if info is None else (info.id, info.num_workers)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _arrays(source: Any) -> list[Array]:
    for array in (arrays := _listed(source)):
        if not isinstance(array, Array):
            raise TypeError(f"a source must be a zshard.Array or a list of them, not {type(array).__name__}")
    return arrays


def _dtypes(dtype: Any, sources: int) -> list[np.dtype[Any] | None]:
    each = dtype if isinstance(dtype, list | tuple) else [dtype] * sources
    if len(each) != sources:
        raise ValueError(f"there are {sources} sources, but dtype has {len(each)} entries")
    dtypes = [None if one is None else np.dtype(one) for one in each]
    if not all(one is None or one.isnative for one in dtypes):
        raise ValueError(f"batches are in native byte order, unlike {dtype!r}")
    return dtypes


def _count(name: str, value: Any) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not 0 <= count < 2**64:
        raise ValueError(f"{name} is negative or too large: {count}")
    return count


def _axis(axis: Any) -> int | str:
    return axis if isinstance(axis, str) else operator.index(axis)


def _indices(name: str, value: ArrayLike, ndim: int) -> NDArray[np.uint64]:
    array = np.asarray(value)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, not {array.dtype}")
    if ndim == 2 and array.ndim == 1:
        array = array[:, None]
    if array.ndim != ndim:
        raise ValueError(f"{name} must have a row for each crop, not the shape {array.shape}")
    if (array < 0).any():
        raise IndexError(f"row {np.argwhere(array < 0)[0, 0]} of {name} is negative")
    return array.astype(np.uint64)
