"""What a TIFF file says besides its pixels: its tags, and an image's spacing, units and channels."""

import math
import re
from typing import Any
from xml.etree import ElementTree

from zshard._import.attributes import plain, portable

# They say how the pixels are stored, which is of no use in a copy.
_LAYOUT_TAGS = {
    254,
    255,
    256,
    257,
    258,
    259,
    266,
    273,
    277,
    278,
    279,
    284,
    317,
    322,
    323,
    324,
    325,
    330,
    339,
    347,
}
_LAYOUT_TAGS |= {32997, 32998, 50838}

# The names of OME-Zarr, by those of OME-XML and by what people type into ImageJ.
_UNITS = {
    "angstrom": "å Å a angstrom",
    "picometer": "pm",
    "nanometer": "nm",
    "micrometer": "\N{MICRO SIGN}m \N{GREEK SMALL LETTER MU}m um micron",
    "millimeter": "mm",
    "centimeter": "cm",
    "meter": "m",
    "kilometer": "km",
    "inch": "in inches",
    "nanosecond": "ns",
    "microsecond": "\N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s us",
    "millisecond": "ms msec",
    "second": "s sec",
    "minute": "min",
    "hour": "h hr",
    "day": "d",
}
_CENTIMETER = 3


def attributes(series: Any, left_out: list[str]) -> dict[str, Any]:
    """The tags of the first plane, which include the OME-XML or ImageJ's description."""
    tags: dict[str, Any] = {}
    for tag in series.keyframe.tags.values():
        if tag.code not in _LAYOUT_TAGS:
            tags[f"{tag.name}1" if tag.name in tags else tag.name] = tag.value
    if series.kind == "ome":
        tags["ImageDescription"] = series.parent.ome_metadata
    # ImageJ keeps its labels beside binary regions and overlays.
    if isinstance(extra := tags.get("IJMetadata"), dict):
        tags["IJMetadata"] = portable(extra.items(), "IJMetadata", left_out)
    return {"tiff": portable(tags.items(), "the tag ", left_out)}


def picture(file: Any, series: Any, number: int) -> dict[str, Any]:
    """As `Array.picture`, for the series that has this `number` in `file`."""
    if series.kind == "ome":
        spacing, channels = _from_ome(file.ome_metadata, number)
    elif series.kind == "imagej":
        spacing, channels = _from_imagej(file.imagej_metadata, series)
    else:
        # Inches are what programs write for printers, knowing no better.
        is_metric = series.keyframe.tags.valueof(296) == _CENTIMETER
        sizes = _pixel(series.keyframe) if is_metric else {}
        spacing, channels = {axis: (size * 1e4, "um") for axis, size in sizes.items()}, {}
    scale = {axis: size for axis, (text, _) in spacing.items() if (size := _size(text))}
    units = {axis: unit for axis in scale if (unit := _unit(spacing[axis][1]))}
    return {
        "scale": scale,
        "units": units,
        **channels,
        "xml": file.ome_metadata if series.kind == "ome" else None,
    }


Spacing = dict[str, tuple[Any, Any]]


def _from_ome(xml: str, number: int) -> tuple[Spacing, dict[str, Any]]:
    images = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")
    pixels = ([pixels for pixels in images if pixels.find("{*}TiffData") is not None] or images)[number]
    keys = {"x": "PhysicalSizeX", "y": "PhysicalSizeY", "z": "PhysicalSizeZ", "t": "TimeIncrement"}
    spacing = {
        a: (pixels.get(key), pixels.get(f"{key}Unit", "s" if a == "t" else "um")) for a, key in keys.items()
    }
    channels = pixels.findall("{*}Channel")
    # A colour is red, green, blue and alpha as one signed number.
    colors = [re.fullmatch(r"-?\d+", channel.get("Color", "")) for channel in channels]
    return spacing, {
        "channels": [channel.get("Name") or channel.get("Fluor") for channel in channels],
        "colors": [color and f"{int(color[0]) >> 8 & 0xFFFFFF:06X}" for color in colors],
    }


def _from_imagej(metadata: dict[str, Any], series: Any) -> tuple[Spacing, dict[str, Any]]:
    unit = metadata.get("unit")
    spacing: Spacing = {
        a: (size, metadata.get(f"{a}unit", unit)) for a, size in _pixel(series.keyframe).items()
    }
    # ImageJ leaves out a spacing of 1.
    spacing["z"] = metadata.get("spacing", 1 if unit else None), metadata.get("zunit", unit)
    spacing["t"] = metadata.get("finterval"), metadata.get("tunit", "s")
    count, labels, tables = metadata.get("channels", 1), metadata.get("Labels") or [], metadata.get("LUTs")
    # There is a label for each plane, and the channels vary fastest. Only labels that repeat name those.
    labels = [labels] if isinstance(labels, str) else list(labels)
    is_repeated = bool(labels) and labels == labels[:count] * (len(labels) // count)
    tables = [] if tables is None else tables if isinstance(tables, list) else [tables]
    return spacing, {
        "channels": plain(labels[:count]) if is_repeated else [],
        "colors": [bytes(table[:, -1]).hex().upper() for table in tables],
    }


def _pixel(page: Any) -> dict[str, float]:
    ratios = {"x": page.tags.valueof(282), "y": page.tags.valueof(283)}
    return {axis: it[1] / it[0] for axis, it in ratios.items() if isinstance(it, tuple) and it[0]}


def _size(text: Any) -> float | None:
    try:
        size = abs(float(text))
    except (TypeError, ValueError):
        return None
    return size if math.isfinite(size) else None


def _unit(text: Any) -> str | None:
    # ImageJ escapes what is not ASCII.
    word = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(text)).strip()
    # "Mm" is not "mm".
    spellings = {word, word.lower()} if len(word) > 2 else {word}
    spellings |= {it.removesuffix("s").replace("metre", "meter") for it in spellings if len(it) > 3}
    return next((name for name, others in _UNITS.items() if spellings & {name, *others.split()}), None)
