"""Which crops a loader draws, and in what order."""

import itertools
import json
import pickle

import numpy as np
import pytest

import zshard

SHUFFLES = ["exact", "window", None]
# An eighth of a volume, so that a window has to move.
MEMORY = 8 << 10


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    """Arrays with no chunks stored: the order does not depend on values."""
    folder = tmp_path_factory.mktemp("order")
    return [
        zshard.create(folder / str(n), shape=shape, dtype="uint8", chunks=(8, 8), shards=(64, 64))
        for n, shape in enumerate([(250, 262), (70, 100), (13, 12)])
    ]


def crops(batches):
    """A row for each crop: its volume and its origin."""
    return [
        (int(v), *o) for batch in batches for v, o in zip(batch.volumes, batch.origins.tolist(), strict=True)
    ]


def assert_fits(counts, expected):
    """Pearson's test, on both sides: counts that are too even are not independent draws."""
    freedom = counts.size - 1
    assert abs(((counts - expected) ** 2 / expected).sum() - freedom) < 4 * (2 * freedom) ** 0.5


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_origins_are_uniform(volumes, shuffle):
    loader = zshard.Loader([volumes[0]], (11, 13), 500, samples=30_000, shuffle=shuffle, memory=MEMORY)
    origins = np.array(crops(loader))[:, 1:]
    assert (origins.min(axis=0).tolist(), origins.max(axis=0).tolist()) == ([0, 0], [239, 249])
    for bins in [(240, 1), (1, 250), (24, 25)]:
        counts = np.histogram2d(*origins.T, bins, [(0, 240), (0, 250)])[0]
        assert_fits(counts, 30_000 / counts.size)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_each_origin_of_each_volume_is_equally_likely(volumes, shuffle):
    loader = zshard.Loader([volumes], (8, 8), 500, samples=30_000, shuffle=shuffle, memory=MEMORY)
    origins = np.array([243 * 255, 63 * 93, 6 * 5])
    assert_fits(np.bincount([crop[0] for crop in crops(loader)]), 30_000 * origins / origins.sum())


def test_a_window_begins_anywhere(volumes):
    loader = zshard.Loader([volumes[0]], (11, 13), 1, samples=1000, shuffle="window", memory=MEMORY)
    firsts = []
    for epoch in range(200):
        loader.set_epoch(epoch)
        firsts.append(next(iter(loader)).origins[0] >= (120, 125))
    assert_fits(np.bincount(np.dot(firsts, (2, 1))), 50)


@pytest.mark.parametrize("crop", [(8, 8), (4, 2), (13, 5), (1,)])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_each_tile_comes_once_and_the_last_moves_back(volumes, shuffle, crop):
    volumes = volumes[: 3 if len(crop) == 2 else 1]
    expected = [
        (n, *origin)
        for n, array in enumerate(volumes)
        for origin in itertools.product(
            *(
                [min(at, size - c) for at in range(0, size, c)]
                for size, c in zip(array.shape, crop, strict=False)
            )
        )
    ]
    found = crops(zshard.Loader([volumes], crop, 64, shuffle=shuffle, memory=MEMORY))
    assert sorted(found) == expected
    assert (found == expected) == (shuffle is None)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_each_given_origin_comes_once(volumes, shuffle):
    random = np.random.default_rng(0)
    origins, which = random.integers(0, 60, (300, 2)), random.integers(0, 2, 300)
    loader = zshard.Loader(
        [volumes], (9, 9), 7, origins=origins, volumes=which, shuffle=shuffle, memory=MEMORY
    )
    expected = [tuple(row) for row in np.column_stack([which, origins]).tolist()]
    assert sorted(crops(loader)) == sorted(expected)
    assert (crops(loader) == expected) == (shuffle is None)


def test_unshuffled_draws_are_sorted(volumes):
    found = crops(zshard.Loader([volumes], (8, 8), 50, samples=1000, shuffle=None))
    assert found == sorted(found)


def test_a_window_that_holds_everything_is_the_exact_order(volumes):
    exact, window = (crops(zshard.Loader([volumes], (8, 8), 50, shuffle=shuffle)) for shuffle in SHUFFLES[:2])
    assert exact == window


DRAWS = {"random": {"samples": 203}, "tiles": {}, "given": {"origins": np.arange(406).reshape(2, -1).T % 230}}


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_ranks_are_disjoint_and_have_equally_many_batches(volumes, shuffle, draw):
    def loader(**keywords):
        return zshard.Loader(
            [volumes[0]], (20, 20), 5, shuffle=shuffle, memory=MEMORY, **DRAWS[draw], **keywords
        )

    # With 4 ranks, 203 samples are 51, 51, 51 and 50: ten full batches would leave the last rank one short.
    for world_size in (3, 4):
        ranks = [list(loader(rank=rank, world_size=world_size)) for rank in range(world_size)]
        assert {len(batches) for batches in ranks} == {len(loader(world_size=world_size))}
        assert sorted(crops(itertools.chain(*ranks))) == sorted(crops(loader()))
        assert all(len(batch.origins) == 5 for batches in ranks for batch in batches[:-2])


@pytest.mark.parametrize(
    ("keywords", "sizes"),
    [
        ({"batch_size": 4}, [[4, 1], [3, 1]]),
        ({"batch_size": 3}, [[3, 2], [3, 1]]),
        ({"batch_size": 3, "drop_last": True}, [[3], [3]]),
        ({"batch_size": 1}, [[1] * 4, [1] * 4]),
        ({"batch_size": 10**12}, [[5], [4]]),
    ],
)
def test_the_ends_of_ranks(volumes, keywords, sizes):
    ranks = [
        zshard.Loader(volumes[0], (2, 2), samples=9, rank=rank, world_size=2, **keywords) for rank in (0, 1)
    ]
    assert [[len(batch.data[0]) for batch in loader] for loader in ranks] == sizes


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_resuming_is_exact(volumes, shuffle, draw):
    def loader(rank):
        keywords = {"shuffle": shuffle, "memory": MEMORY, "rank": rank, "world_size": 2, **DRAWS[draw]}
        return zshard.Loader([volumes[0]], (20, 20), 5, **keywords)

    first, whole = loader(0), loader(1)
    first.set_epoch(3), whole.set_epoch(3)
    states = [first.state_dict(), *(first.state_dict() for _ in first)]
    batches = list(whole)
    for done in (0, 1, 7, len(batches)):
        resumed = loader(1)
        resumed.load_state_dict(json.loads(json.dumps(states[done])))
        resumed.set_epoch(3)
        assert crops(pickle.loads(pickle.dumps(resumed))) == crops(batches[done:])
        assert crops(resumed) == crops(batches[done:])
        assert crops(resumed) == crops(batches)


@pytest.mark.parametrize(
    "other", [{"seed": 1}, {"samples": 99}, {"world_size": 2}, {"shuffle": "exact"}, {"memory": 4 * MEMORY}]
)
def test_the_state_of_other_batches_is_refused(volumes, other):
    keywords = {"samples": 100, "shuffle": "window", "memory": MEMORY}
    state = zshard.Loader(volumes[0], (9, 9), 5, **keywords).state_dict()
    with pytest.raises(ValueError, match="other batches"):
        zshard.Loader(volumes[0], (9, 9), 5, **keywords | other).load_state_dict(state)


@pytest.mark.parametrize("shuffle", SHUFFLES[:2])
def test_seeds_and_epochs_differ(volumes, shuffle):
    orders = set()
    for seed, epoch in itertools.product(range(3), repeat=2):
        loader = zshard.Loader(volumes[0], (20, 20), 50, seed=seed, shuffle=shuffle, memory=MEMORY)
        loader.set_epoch(epoch)
        orders.add(tuple(crops(loader)))
    assert len(orders) == 9


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_a_vast_epoch_resumes_at_once(path, shuffle):
    array = zshard.create(path, shape=(10**6,) * 3, dtype="uint8", chunks=(16,) * 3, fill_value=3)
    loader = zshard.Loader(array, (8, 8, 8), 4, samples=10**15, shuffle=shuffle, memory="4MiB")
    loader.load_state_dict(loader.state_dict() | {"batch": len(loader) - 1})
    [batch] = loader
    assert (batch.data[0] == 3).all()


# A seed's batches are a released interface. These may never change.
PINNED = {
    ("random", "exact"): [(0, 202, 38), (0, 157, 192), (0, 143, 14), (1, 46, 43)],
    ("random", "window"): [(1, 30, 66), (1, 24, 8), (0, 102, 147), (1, 19, 75)],
    ("random", None): [(0, 128, 12), (0, 130, 5), (0, 184, 112), (1, 56, 31)],
    ("tiles", "exact"): [(0, 12, 160), (0, 204, 200), (0, 48, 160), (0, 24, 240)],
    ("tiles", "window"): [(0, 36, 220), (0, 144, 20), (0, 192, 120), (0, 96, 70)],
    ("tiles", None): [(0, 132, 190), (0, 132, 200), (0, 156, 150), (2, 1, 2)],
    ("given", "exact"): [(0, 101, 74), (0, 92, 65), (0, 200, 173), (0, 67, 40)],
    ("given", "window"): [(0, 138, 111), (0, 125, 98), (0, 110, 83), (0, 133, 106)],
    ("given", None): [(0, 102, 75), (0, 103, 76), (0, 152, 125), (0, 202, 175)],
}


@pytest.mark.parametrize(("draw", "shuffle"), PINNED)
def test_a_seeds_batches_never_change(volumes, draw, shuffle):
    assert pinned(volumes, draw, shuffle) == PINNED[draw, shuffle]


def pinned(volumes, draw, shuffle):
    sources = [volumes[0] if draw == "given" else volumes]
    keywords = {
        "seed": 7,
        "shuffle": shuffle,
        "memory": 4 * MEMORY,
        "rank": 1,
        "world_size": 2,
        **DRAWS[draw],
    }
    loader = zshard.Loader(sources, (12, 10), 2, **keywords)
    loader.set_epoch(2)
    found = crops(loader)
    return [found[0], found[1], found[50], found[-1]]
