"""zarr's `codec_pipeline.max_decompressed_nbytes` holds on the pipeline."""

import numpy as np
import pytest
import zarr
from support import assert_same

from zshard.pipeline import call_counts

pytest.importorskip("zarr.core.decode_limit")

NUMBERS = np.arange(1000, dtype="u2")
PIPELINE = {"codec_pipeline.path": "zshard.pipeline.Pipeline"}


def limited(nbytes):
    return zarr.config.set({**PIPELINE, "codec_pipeline.max_decompressed_nbytes": nbytes})


@pytest.mark.parametrize("layout", [{}, {"shards": (1000,)}, {"zarr_format": 2}])
def test_the_engine_serves_chunks_up_to_the_limit_and_zarr_refuses_the_rest(path, layout):
    zarr.create_array(path, data=NUMBERS, chunks=(100,), **layout)
    with limited(200):
        array, before = zarr.open_array(path), call_counts()
        assert_same(array[...], NUMBERS)
        assert call_counts() - before == {"zshard": 1}
    with limited(199):
        with pytest.raises(ValueError, match="max_decompressed_nbytes"):
            array[0]
        with pytest.raises(ValueError, match="max_decompressed_nbytes"):
            array[0] = 1


def test_the_limit_holds_where_the_shape_does_not_tell_the_size(path):
    zarr.create_array(path, shape=(1,), dtype=str)[0] = "x" * 5000
    with limited(1000), pytest.raises(ValueError, match="max_decompressed_nbytes"):
        zarr.open_array(path)[0]
