"""A NumPy reference for pyramids, and the other readers of OME-Zarr."""

import itertools
import warnings

import numpy as np
import zarr

import zshard


def shrink(values, factors, method):
    """Each cell by itself, with the elements that exist."""
    shape = [-(-length // factor) for length, factor in zip(values.shape, factors, strict=True)]
    cells = np.ma.masked_all((np.prod(factors), *shape), values.dtype)
    cells.data[...] = 0
    for cell, corner in zip(range(len(cells)), itertools.product(*map(range, factors)), strict=True):
        part = values[tuple(slice(start, None, step) for start, step in zip(corner, factors, strict=True))]
        cells[(cell, *map(slice, part.shape))] = part
    if method == "nearest":
        return cells.data[0]
    if method == "max":
        return np.where(cells.mask, cells.data[0], cells.data).max(axis=0)
    if method == "mode":
        counts = np.array([((cells.data == cell) & ~cells.mask).sum(axis=0) for cell in cells.data])
        counts[cells.mask] = 0
        return np.ma.array(cells.data, mask=counts < counts.max(axis=0)).min(axis=0).data.astype(values.dtype)
    count = (~cells.mask).sum(axis=0)
    if values.dtype.kind == "f":
        return (cells.data.astype(float) / count).sum(axis=0).astype(values.dtype)
    total = cells.data.astype(object if values.itemsize == 8 else np.int64).sum(axis=0)
    low, twice_the_rest = total // count, 2 * (total % count)
    return (low + ((twice_the_rest > count) | ((twice_the_rest == count) & (low % 2 == 1)))).astype(
        values.dtype
    )


def check_levels(image, values, method="mean"):
    """Every level is the reference's, by the factors that the scales claim."""
    np.testing.assert_array_equal(image.levels[0][...], values, strict=True)
    for level, (fine, coarse) in zip(image.levels[1:], itertools.pairwise(image.scales), strict=True):
        expected, values = shrink(values, np.divide(coarse, fine).astype(int), method), level[...]
        if values.dtype == np.float64:
            np.testing.assert_allclose(values, expected, rtol=1e-14, atol=1e-14, strict=True)
        else:
            np.testing.assert_array_equal(values, expected, strict=True)


def validate(path, kind="Image"):
    """Has ome-zarr-models check the group, and ngff-zarr read each level of an image."""
    import ngff_zarr
    from ome_zarr_models import v04, v05

    group = zarr.open_group(path, mode="r")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        getattr(v04 if group.metadata.zarr_format == 2 else v05, kind).from_zarr(group)
    if kind in ("Image", "ImageLabel"):
        ours, theirs = zshard.open_image(path), ngff_zarr.from_ngff_zarr(str(path)).images
        for level, scale, other in zip(ours.levels, ours.scales, theirs, strict=True):
            np.testing.assert_array_equal(level[...], np.asarray(other.data))
            assert dict(zip(ours.axes, scale, strict=True)).items() >= other.scale.items()
