"""OME-Zarr images: a group with an array for each level of resolution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from zshard import _native
from zshard._native import Appender, Array
from zshard._nodes import Group, _contents
from zshard._options import CreateOptions, Layout, Lengths, Location, Mode, Options

Method: TypeAlias = Literal["mean", "mode", "nearest", "max"]
PerAxis: TypeAlias = float | Sequence[float] | Mapping[str, float]

_SPACE = ("z", "y", "x")


@dataclass(frozen=True)
class Channel:
    """How viewers show a channel. `color` is "RRGGBB", and `window` the values of black and full colour."""

    __module__ = "zshard"

    name: str | None
    color: str | None
    window: tuple[float, float] | None


class Image:
    """An OME-Zarr image, with the levels that it had when it was opened.

    Attributes:
        levels: The arrays, the finest first.
        axes, units: A name, and a unit or None, for each axis.
        scales: For each level, the spacing of its elements along each axis.
        translations: For each level, where the centre of its first element lies.
        group: The group that it is.
    """

    __module__ = "zshard"

    def __init__(self, image: _native.Image) -> None:
        self._image = image
        self.group = Group(image.group())
        self.levels: tuple[Array, ...] = tuple(image.levels())
        self.axes = tuple(name for name, _ in image.axes())
        self.units = tuple(unit for _, unit in image.axes())
        self.scales = tuple(tuple(scale) for scale, _ in image.places())
        self.translations = tuple(tuple(translation) for _, translation in image.places())

    @property
    def channels(self) -> tuple[Channel, ...]:
        """How viewers show each channel. Empty if the metadata does not say."""
        return tuple(Channel(*channel) for channel in self._image.channels())

    @property
    def labels(self) -> dict[str, Image]:
        """The label images, by name."""
        return {name: Image(labels) for name, labels in self._image.labels()}

    def add_labels(
        self,
        name: str,
        data: ArrayLike,
        *,
        method: Method = "mode",
        memory: int | str | None = None,
        **layout: Unpack[Layout],
    ) -> Image:
        """Stores a label image with this image's levels. It takes the layout keywords of `zshard.create`.

        Args:
            data: Integers or booleans of the image's shape. They may lack its axes of time and channels.
        """
        values = np.asarray(data)
        if values.dtype.kind not in "biu":
            raise ValueError(f"labels are integers, not {values.dtype}")
        if values.dtype.kind == "b":
            values = values.view(np.uint8)
        values = values.reshape(self._image.label_shape(values.shape))
        levels = {"levels": None, "method": method, "memory": memory}
        return Image(self._image.add_labels(name, values, levels, layout))

    def appender(self, *, memory: int | str | None = None) -> Appender:
        """As `Array.appender`, along the first axis. All levels grow with the stream."""
        return self._image.appender(memory)

    def __repr__(self) -> str:
        finest = self.levels[0]
        shape = " ".join(f"{axis}={length}" for axis, length in zip(self.axes, finest.shape, strict=True))
        return f"<zshard.Image {self.group.location!r} {shape} {finest.dtype} levels={len(self.levels)}>"


def create_image(
    location: Location | None = None,
    shape: Lengths | None = None,
    dtype: DTypeLike | None = None,
    *,
    data: ArrayLike | None = None,
    axes: str | Sequence[str] | None = None,
    scale: PerAxis = 1.0,
    translation: PerAxis = 0.0,
    unit: str | Mapping[str, str] | None = None,
    channels: Sequence[str | None] = (),
    colors: Sequence[str | None] = (),
    name: str | None = None,
    levels: int | None = None,
    method: Method = "mean",
    memory: int | str | None = None,
    **options: Unpack[CreateOptions],
) -> Image:
    """Creates an OME-Zarr image with all its levels, in one pass. It also takes the keywords of `create`.

    The default compressor is "auto", `attributes` are the group's, and Zarr v2 gives OME-Zarr 0.4.

    Args:
        axes: Some of "tczyx" in that order, or a list of names. By default "yx", "zyx", "czyx" or "tczyx".
        scale, translation: The spacing, and where the first element lies: a number for each axis or for each
            axis of space, one for all of those, or numbers by the axes' names.
        unit: That of the space axes, such as "micrometer" or "nm", or units by the axes' names.
        channels, colors: A name, and a colour such as "00FF00", for each channel.
        levels: How many there are, with the finest. By default they go on until one fits a chunk.
        method: How the elements of a level are made from those below.
        memory: The most that the pass may take, beside `data`. 1 GiB by default.
    """
    shape, element_type, values = _contents(shape, dtype, data)
    names = list("tczyx"[-np.size(shape) :] if axes is None else axes)
    if "dimension_names" in options:
        raise TypeError("an image's dimension_names are its axes: give those")
    if isinstance(channels, str) or isinstance(colors, str):
        raise TypeError("channels and colors must be lists, with an entry for each channel")
    about = {
        "axes": list(zip(names, _per_axis("unit", unit, names, None), strict=True)),
        "scale": _per_axis("scale", scale, names, 1.0),
        "translation": _per_axis("translation", translation, names, 0.0),
        "channels": list(zip_longest(channels, colors)),
        "name": name,
        "attributes": options.pop("attributes", None) or {},
    }
    layout = {key: value for key, value in options.items() if key in Layout.__annotations__}
    rest = {key: value for key, value in options.items() if key not in layout}
    pyramid = {"levels": levels, "method": method, "memory": memory}
    return Image(_native.create_image(location, (shape, element_type, values), about, pyramid, layout, rest))


def open_image(location: Location, mode: Mode = "r", **options: Unpack[Options]) -> Image:
    """Opens the OME-Zarr image at `location`, or the only one in a collection there. See `zshard.open`."""
    return Image(_native.open_image(location, {"mode": mode, **options}))


def pyramid(
    location: Location,
    levels: int | None = None,
    method: Method = "mean",
    *,
    memory: int | str | None = None,
    **options: Unpack[Options],
) -> Image:
    """Adds or rebuilds the levels of an image and its labels. The arguments are as in `create_image`.

    The finest level is read once. A run that is stopped leaves an image of that level alone, and the same
    call resumes it. In a plate or another collection it does so for every image, and returns the first.
    """
    settings = {"levels": levels, "method": method, "memory": memory}
    return Image(_native.pyramid(location, settings, {**options, "mode": "r+"}))


def _per_axis(what: str, given: Any, names: list[str], default: Any) -> list[Any]:
    space = [name for name in names if name.lower() in _SPACE]
    if not isinstance(given, Mapping):
        given = [given] * len(space) if np.ndim(given) == 0 else list(given)
        if len(given) not in (len(names), len(space)):
            raise ValueError(f"{what} has {len(given)} values, and the axes are {names}")
        given = dict(zip(names if len(given) == len(names) else space, given, strict=True))
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"{what} names {unknown}, and the axes are {names}")
    return [given.get(name, default) for name in names]
