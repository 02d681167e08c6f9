"""What only tests the front end runs on one back end, unless the run is --thorough."""

import pytest


@pytest.fixture
def front_end(backend, pytestconfig):
    if backend != "cpu" and not pytestconfig.getoption("--thorough"):
        pytest.skip("the front end is the same for every back end")
