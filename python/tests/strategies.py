"""Random layouts and keys."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

NUMBERS = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
NUMBERS += ["float16", "float32", "float64", "complex64", "complex128"]


def shapes(min_side=0, min_dims=0):
    return npst.array_shapes(min_dims=min_dims, max_dims=4, min_side=min_side, max_side=7)


@st.composite
def layouts(draw, shape):
    """Keywords of `zshard.create`."""
    chunks = tuple(draw(st.integers(1, length + 1)) for length in shape)
    shards = tuple(chunk * draw(st.integers(1, 3)) for chunk in chunks)
    layout = {"chunks": chunks, "shards": draw(st.sampled_from([shards, shards, None]))}
    if draw(st.booleans()):
        return layout | {"compressor": draw(st.sampled_from(["zstd", None]))}
    transpose = {"name": "transpose", "configuration": {"order": draw(st.permutations(range(len(shape))))}}
    serializer = {"name": "bytes", "configuration": {"endian": draw(st.sampled_from(["little", "big"]))}}
    return layout | {"codecs": [transpose, serializer] if shape else [serializer]}


def positions(length):
    return st.integers(-length, length - 1)


def slices(length):
    end = st.none() | st.integers(-length - 2, length + 2)
    return st.builds(slice, end, end, st.sampled_from([None, None, 1, 2, 3, -1, -2, -5, 9]))


@st.composite
def index_arrays(draw, length, common):
    """An array or nested list of positions that broadcasts to `common`."""
    shape = tuple(draw(st.sampled_from([side, 1])) for side in common[draw(st.integers(0, len(common))) :])
    dtype = draw(st.sampled_from(["int64", "int8", ">i4", "uint64", "uint8"]))
    elements = st.integers(0, length - 1) if "u" in dtype else positions(length)
    array = draw(npst.arrays(dtype, shape, elements=elements, fill=st.nothing()))
    return array.tolist() if draw(st.booleans()) else array


@st.composite
def keys(draw, shape):
    """Any mixture of NumPy's kinds of index. Some are invalid, since masks need not broadcast."""
    common = draw(npst.array_shapes(min_dims=1, max_dims=3, max_side=3))
    parts, axis = [], 0
    while axis < len(shape) and draw(st.integers(0, 9)) < 9:
        length, taken = shape[axis], 1
        kind = draw(st.sampled_from("ssssiiaaaamnnef" if length else "sssmne"))
        if kind == "m":
            taken = draw(st.integers(1, len(shape) - axis))
            parts.append(draw(npst.arrays(bool, shape[axis : axis + taken])))
        elif kind == "e" and not any(part is ... for part in parts):
            taken = draw(st.integers(0, len(shape) - axis))
            parts.append(...)
        elif kind in "nef":
            taken = 0
            parts.append(draw(st.sampled_from([True, np.True_, False])) if kind == "f" else None)
        else:
            choices = {"s": slices, "i": positions, "a": lambda n: index_arrays(n, common)}
            parts.append(draw(choices[kind](length)))
        axis += taken
    return parts[0] if len(parts) == 1 and draw(st.booleans()) else tuple(parts)


@st.composite
def outer_keys(draw, shape):
    """A key for `oindex`, on a shape with no empty axis."""
    kinds = [positions, slices, lambda n: st.lists(positions(n), max_size=5), lambda n: npst.arrays(bool, n)]
    return tuple(draw(draw(st.sampled_from(kinds))(length)) for length in shape)
