"""What becomes of other threads' writes when a batch raises."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import zshard


def raise_in_a_batch(a, then=lambda: None):
    with ThreadPoolExecutor(1) as pool, a.batch():
        a[:2] = 1
        pool.submit(a.__setitem__, slice(1, 3), 2).result()
        a[2] = 3
        then()
        raise KeyError


def test_another_threads_write_outlives_a_batch_that_raises(path):
    a = zshard.create(path, 4, "uint8", sync=False)
    with pytest.raises(KeyError):
        raise_in_a_batch(a)
    assert zshard.open(path)[...].tolist() == [0, 2, 2, 0]


def test_a_write_that_cannot_be_saved_is_reported(path):
    a = zshard.create(path, 4, "uint8", sync=False)
    with pytest.raises(OSError, match=r"other threads .* are lost") as raised:
        raise_in_a_batch(a, lambda: (path / "c/0").mkdir(parents=True))
    assert isinstance(raised.value.__context__, KeyError)
