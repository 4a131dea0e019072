import os

import pytest

import sepset as ss
from sepset.inference.exact import batch, planning


def pytest_configure(config):
    """Two processes that compile one kernel for different types at once can mix up its cache."""
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        os.environ["NUMBA_CACHE_DIR"] = str(config.rootpath / ".pytest_cache" / worker)


@pytest.fixture(params=["lanes", "buckets", "own order"])
def engine(request, monkeypatch):
    """Force each of the ways in which a table's rows can be solved."""
    if request.param == "lanes":
        monkeypatch.setattr(batch, "_COMPILING_A_VARIABLE", -1e30)
    else:
        monkeypatch.setattr(batch, "_MOST_LANE_ENTRIES", -1)
    if request.param == "own order":
        monkeypatch.setattr(planning.Plan, "quick_terms", 6)


@pytest.fixture
def movies():
    return ss.BayesianNetwork(
        "genre -> r1, r2",
        states={"genre": ["drama", "comedy"], "r1": [1, 2], "r2": [1, 2]},
        tie={"rating": ["r1", "r2"]},
        cpds={"genre": [0.5, 0.5], "rating": {"drama": [0.6, 0.4], "comedy": [0.4, 0.6]}},
    )


@pytest.fixture
def late():
    return ss.BayesianNetwork(
        "Late -> Carrier, Rain",
        states={"Late": ["no", "yes"], "Carrier": ["van", "bike"], "Rain": ["no", "yes"]},
        cpds={
            "Late": [0.75, 0.25],
            "Carrier": {"no": [0.4, 0.6], "yes": [0.8, 0.2]},
            "Rain": {"no": [0.85, 0.15], "yes": [0.35, 0.65]},
        },
    )
