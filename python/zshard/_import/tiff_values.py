"""Where the strips or tiles of a TIFF series lie, and how they are decoded."""

import logging
import math
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zshard._import.model import Coding, Shape, Values, contiguous, runs, stored, table_of
from zshard._native import CorruptError, UnsupportedError

# The compressions that the engine has, by their numbers in TIFF.
_CODECS = {1: [], 8: ["zlib"], 32946: ["zlib"], 34925: ["lzma"], 50000: ["zstd"], 50013: ["zlib"]}
_NO_PREDICTOR, _DIFFERENCES = 1, 2


class _Complaints(threading.local):
    """tifffile pads a strip that is too short, and only logs that."""

    last: str | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            self.last = record.getMessage()
        return True


_COMPLAINTS = _Complaints()
logging.getLogger("tifffile").addFilter(_COMPLAINTS)


class Locator:
    """Describes series. Files that are encoded alike share a decoder, so that one's tags stay in memory."""

    def __init__(self, tifffile: Any) -> None:
        self._tifffile = tifffile
        self._decoders: dict[tuple[int, str], Any] = {}

    def series(self, series: Any) -> Values:
        file = series.keyframe.parent
        if not series.is_multifile and series.dataoffset is not None:
            dtype = series.dtype.newbyteorder(file.byteorder)
            return contiguous(file.filehandle.path, series.dataoffset, series.shape, dtype)
        return self.pages(list(series), series.shape, file.filehandle.path)

    def pages(self, pages: list[Any], shape: Shape, file: str) -> Values:
        """`pages`, which are encoded alike, fill `shape` in C order."""
        present = [page for page in pages if page is not None]
        key, due = present[0].keyframe, math.prod(shape) // max(1, present[0].keyframe.size)
        if len(present) != due:
            cause = (
                f"it has {len(present)} of its {due} planes: it is cut short, or a file of its set is missing"
            )
            raise CorruptError(f"{file}: {cause}")
        if key.dtype is None:
            raise UnsupportedError(
                f"{file}: tifffile cannot read samples of {key.bitspersample} bits in this format"
            )
        for page in pages:
            if (page.keyframe.hash, page.parent.byteorder) != (key.hash, key.parent.byteorder):
                cause = f"its planes have another shape, type or compression than those of {file}"
                raise ValueError(f"{page.parent.filehandle.path}: {cause}")
        files = {name: n for n, name in enumerate(dict.fromkeys(p.parent.filehandle.path for p in pages))}
        origins = np.array([[files[page.parent.filehandle.path]] for page in pages])
        dtype = key.dtype.newbyteorder(key.parent.byteorder)
        if key.is_final and all(page.is_contiguous for page in pages):
            piece, offsets, sizes = runs(key.shaped, dtype.itemsize)
            table = table_of(np.array([page.dataoffsets[:1] for page in pages]) + offsets, sizes, origins)
            return stored(shape, dtype, _spread(piece, key, shape, file)[0], [(f, []) for f in files], table)

        rows = (
            (key.tiledepth, key.tilelength, key.tilewidth)
            if key.is_tiled
            else (1, key.rowsperstrip, key.imagewidth)
        )
        piece = (1, *rows, key.shaped[-1])
        count = math.prod(-(-length // edge) for length, edge in zip(key.shaped, piece, strict=True))
        if any(min(len(page.dataoffsets), len(page.databytecounts)) < count for page in pages):
            raise CorruptError(f"{file}: a plane has fewer than its {count} strips or tiles")
        offsets = np.array([page.dataoffsets[:count] for page in pages], np.int64)
        table = table_of(
            offsets, np.array([page.databytecounts[:count] for page in pages], np.int64), origins
        )
        table = table[(table[:, 2:] != 0).all(axis=1)]
        chunks, across = _spread(piece, key, shape, file)
        if not _is_plain(key):
            coding = self._decoder(pages, count)
            return stored(shape, dtype, chunks, [(name, coding) for name in files], table, fill=key.nodata)
        codecs: Coding = [{"id": name} for name in _CODECS[key.compression]]
        return stored(
            shape,
            dtype,
            chunks,
            [(name, codecs) for name in files],
            table,
            padded=key.is_tiled,
            differenced=across if key.predictor == _DIFFERENCES else None,
            fill=key.nodata,
        )

    def _decoder(self, pages: list[Any], count: int) -> Coding:
        """tifffile's own, for a compression or layout of bits that the engine lacks. It releases the GIL."""
        key = pages[0].keyframe
        try:
            self._tifffile.TIFF.DECOMPRESSORS[key.compression]
            self._tifffile.TIFF.UNPREDICTORS[key.predictor]
        except KeyError as error:
            advice = ": pip install 'zshard[tiff]'" if "imagecodecs" in str(error) else ""
            cause = f"its compression cannot be decoded: {error.args[0]}{advice}"
            raise UnsupportedError(f"{key.parent.filehandle.path}: {cause}") from None
        decode = self._decoders.setdefault((key.hash, key.parent.byteorder), key.decode)
        tables, header, shaped = [page.jpegtables for page in pages], key.jpegheader, key.shaped

        def decoded(data: bytes, number: int, shape: Shape) -> NDArray[Any]:
            page, index = divmod(number, count)
            _COMPLAINTS.last = None
            try:
                values, corner, _ = decode(data, index, jpegtables=tables[page], jpegheader=header)
            except (ValueError, RuntimeError) as error:
                raise CorruptError(str(error)) from error
            if _COMPLAINTS.last is not None:
                raise CorruptError(_COMPLAINTS.last)
            inside = tuple(
                slice(length - start) for length, start in zip(shaped[1:], corner[1:], strict=True)
            )
            return values[inside].reshape(shape)  # type: ignore[no-any-return]

        return decoded


def _is_plain(key: Any) -> bool:
    """Whether the engine can decode the page's pieces."""
    return bool(
        key.compression in _CODECS
        and (key.predictor == _NO_PREDICTOR or (key.predictor == _DIFFERENCES and key.dtype.kind in "iu"))
        and key.bitspersample == 8 * key.dtype.itemsize
        and key.sampleformat in (1, 2, 3, 6)
        and key.fillorder == 1
        and not key.is_subsampled
        # A tile is padded even along an axis of length 1, which the series may not have.
        and not (key.is_tiled and (1 in key.shaped[2:4] or key.imagedepth == 1 < key.tiledepth))
    )


def _spread(piece: Shape, key: Any, shape: Shape, file: str) -> tuple[Shape, int | None]:
    """A piece's shape in the axes of its series, and which of those runs along a row.

    A page has five axes: planes of samples, depth, length, width and interleaved samples. The series ends
    with those that are longer than 1.
    """
    chunks, across = [1] * len(shape), None
    axes = [axis for axis, length in enumerate(shape) if length != 1]
    for own in reversed([own for own, length in enumerate(key.shaped) if length != 1]):
        if not axes or shape[axes[-1]] != key.shaped[own]:
            raise UnsupportedError(
                f"{file}: planes of shape {key.shape} do not tile an array of shape {shape}"
            )
        axis = axes.pop()
        chunks[axis], across = piece[own], axis if own == 3 else across
    return tuple(chunks), across
