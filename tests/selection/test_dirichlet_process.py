from math import lgamma, log

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats
from scipy.special import betaln

import sepset as ss
from sepset.learning.selection.cluster_moves import MEAN_ROWS, SCALE, SHAPE

TINY = {
    "a": [0, 0, 1, 1, None],
    "x": [0.1, 0.4, None, 2.5, 3.5],
    "n": [0, 1, 4, None, 3],
}
TYPES = {"a": "discrete", "x": "continuous", "n": "count"}


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [[items[0]], *rest]
        for place, block in enumerate(rest):
            yield [*rest[:place], [items[0], *block], *rest[place + 1 :]]


def exact_posterior(concentration):
    a, x, n = (np.array(TINY[name], float) for name in "axn")
    x, rate = (x - np.nanmean(x)) / np.nanstd(x), 1 / np.nanmean(n)

    def evidence(block):
        states, numbers, counts = (c[block][~np.isnan(c[block])] for c in (a, x, n))
        total = lgamma(len(block)) + betaln(1 + states.sum(), 1 + (1 - states).sum())
        total += log(rate) + lgamma(1 + counts.sum()) - (1 + counts.sum()) * log(rate + len(counts))
        if len(numbers):
            spread = SCALE / SHAPE * (np.eye(len(numbers)) + 1 / MEAN_ROWS)
            total += stats.multivariate_t(shape=spread, df=2 * SHAPE).logpdf(numbers)
        return total

    def prior(count):
        def given(alpha):
            return alpha ** (count - 1) / np.prod(alpha + np.arange(1, 5))

        if concentration:
            return given(concentration)
        return integrate.quad(lambda alpha: given(alpha) * np.exp(-alpha), 0, 50)[0]

    found = np.zeros(6)
    for blocks in partitions(list(range(5))):
        found[len(blocks)] += np.exp(sum(map(evidence, blocks))) * prior(len(blocks))
    return found / found.sum()


@pytest.mark.parametrize("concentration", [2.0, None])
def test_the_posterior_against_enumeration(concentration):
    found = ss.dirichlet_mixture(TINY, types=TYPES, concentration=concentration, sweeps=2000)
    shares = [found.posterior.get(count, 0) for count in range(6)]
    assert shares == pytest.approx(exact_posterior(concentration), abs=0.03)
    assert not found.posterior.exact


def blobs(count, columns, rows=240):
    rng, kind = np.random.default_rng(0), np.arange(rows) % count
    numbers = {f"x{i}": 8.0 * ((kind + i) % 3) + rng.normal(size=rows) for i in range(2)}
    flags = {f"f{i}": 1.0 * (rng.random(rows) < 0.1 + 0.8 * (kind == i % 3)) for i in range(9)}
    table = {"numbers": numbers, "flags": flags, "both": numbers | flags}[columns]
    for cells in table.values():
        cells[rng.random(rows) < 0.05] = np.nan
    return pl.DataFrame(table, nan_to_null=True), kind


@pytest.mark.parametrize("columns", ["numbers", "flags", "both"])
@pytest.mark.parametrize("count", [1, 3])
def test_clear_clusters_are_counted(count, columns):
    table, kind = blobs(count, columns)
    found = ss.dirichlet_mixture(table, sweeps=120)
    assert (found.count, found.converged, found.model.report.rows) == (count, True, 240)
    labels = ss.predict(found.model, table, "cluster")["cluster"].to_numpy()
    assert sum(np.bincount(labels[kind == each]).max() for each in range(count)) > 230


def test_a_seed_fixes_the_result_and_the_model_is_ordinary(tmp_path):
    table = blobs(3, "both")[0].with_columns(id=pl.format("r{}", pl.int_range(240)))
    one, other = (ss.dirichlet_mixture(table, name="kind", sweeps=20, seed=4) for _ in "12")
    assert (one.model, one.concentration) == (other.model, other.concentration)
    assert "'id' was left out" in repr(one)
    ss.write(one.model, tmp_path / "m.toml")
    assert ss.read(tmp_path / "m.toml") == one.model
    assert ss.impute(one.model, table)["x0"].null_count() == 0
    assert list(ss.query(one.model, "kind").values()) == pytest.approx([1 / 3] * 3, abs=0.02)


def test_whole_weights_are_repeated_rows_and_fractions_are_nearly_so():
    table = pl.DataFrame(TINY).with_columns(w=pl.Series([2, 1, 0, 3, 1]))
    repeated = table[np.arange(5).repeat(table["w"])].drop("w")
    plain = ss.dirichlet_mixture(repeated, types=TYPES, sweeps=200)
    for share in (1, 1 - 1e-9):
        weighted = table.with_columns(pl.col("w") * share)
        found = ss.dirichlet_mixture(weighted, types=TYPES, weights="w", sweeps=200)
        assert dict(found.posterior) == pytest.approx(dict(plain.posterior))


def test_one_row_is_one_cluster():
    assert dict(ss.dirichlet_mixture({"a": ["x"]}, sweeps=4).posterior) == {1: 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["a", "z"]}, "no column 'z'"),
        ({"columns": []}, "no column to cluster"),
        ({"name": "a"}, "another name"),
        ({"concentration": 0}, "more than zero"),
        ({"smallest": 2}, "smallest must be"),
        ({"sweeps": 0}, "sweeps must be"),
        ({"interventions": "a"}, "not for a Dirichlet"),
        ({"weights": "w"}, "too many to sample"),
    ],
)
def test_bad_requests_are_explained(options, message):
    with pytest.raises(ss.Error, match=message):
        ss.dirichlet_mixture({"a": [0, 1], "w": [1, 10**8]}, **options)


def test_clusters_that_differ_in_one_column_among_ten():
    """The true partition is 36,000 times as probable as one cluster, and no split leads there."""
    cells, truth = np.random.default_rng(1).normal(size=(150, 10)), np.arange(150) % 3
    cells[:, 0] += 10 * truth
    data = {f"x{i}": column for i, column in enumerate(cells.T)}
    found = ss.dirichlet_mixture(data, sweeps=200)
    assert found.posterior[3] > 0.9
    assert (
        len(set(zip(ss.predict(found.model, data, "cluster")["cluster"], truth, strict=True))) == 3
    )
    assert ss.dirichlet_mixture(data, list(data)[1:], sweeps=200).count == 1
