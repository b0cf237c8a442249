import signal

import hypothesis
import pytest
from remote_servers import KEY, SECRET, Proxy, Remote, serve_s3

# The same examples on every run, and no verdict that depends on the machine's speed.
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

# A shell has its background jobs ignore Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.zarr"


@pytest.fixture(params=["replace", "append"])
def write_mode(request):
    return request.param


@pytest.fixture(scope="module")
def endpoint():
    with serve_s3() as endpoint:
        yield endpoint


@pytest.fixture
def s3(endpoint):
    with Proxy(endpoint) as proxy:
        yield Remote("s3", proxy, {"key": KEY, "secret": SECRET})
