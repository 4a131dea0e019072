"""Every answer equals that of the unrolled network, on random models."""

import itertools

import numpy as np
import polars as pl
import pytest

import sepset as ss
from sepset.inference.temporal import exactly, parts, sweep
from tests.sequences.models import (
    GRAPHS,
    NUMERIC,
    answers_in,
    as_numbers,
    discrete,
    example,
    named,
    question,
    table_from,
)

every_model = pytest.mark.parametrize("name", [*GRAPHS, *NUMERIC])
seeds_and_ways = pytest.mark.parametrize(
    ("seed", "way"), [(0, "lanes"), (1, "floats"), (2, "lanes"), (1, "unrolled")], indirect=["way"]
)


@pytest.fixture(params=["floats", "lanes", "unrolled"])
def way(request, monkeypatch):
    monkeypatch.setattr(sweep, "_FEWEST_LANES", 0 if request.param == "lanes" else 99)
    if request.param == "unrolled":
        monkeypatch.setattr(parts.Pass, "_suits", lambda *_: False)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-7)


def explained(model):
    return [name for name in model.column_names if name not in model.inputs]


@pytest.mark.parametrize("name", GRAPHS)
def test_the_unrolled_network_is_the_product_of_the_slices(name):
    random = np.random.default_rng(0)
    model = discrete(name, random)
    path = table_from(model, random, [5], blanks=0)
    slices, expected = model.template.slices, 0.0
    for step, variable in itertools.product(range(5), explained(model)):
        if variable not in model.static or not step:
            source = slices.source(variable, step)
            parents = [path[v][step - lag] for v, lag in slices.parents_at(source)]
            expected += np.log(model.cpd(source).values[(*parents, path[variable][step])])
    close(ss.log_evidence(model.unroll(5), **question(model, path)), expected)


@every_model
@seeds_and_ways
def test_posteriors_and_likelihoods(name, seed, way):
    model, table = example(name, seed)
    names, keys = explained(model), {"sequence": "id", "use_target": True}
    filtered, smoothed = (verb(model, table, names, **keys) for verb in (ss.filter, ss.smooth))
    logs, totals = (
        ss.log_likelihood(model, table, sequence="id", per=p) for p in ("row", "sequence")
    )
    row = 0
    for part, total in zip(table.partition_by("id"), totals, strict=True):
        network, first = model.unroll(part.height), row
        whole = ss.marginals(network, **question(model, part))
        for step in range(part.height):
            shorter, asked = model.unroll(step + 1), question(model, part, step + 1)
            so_far = ss.marginals(shorter, **asked)
            close(logs[first : row + 1].sum(), ss.log_evidence(shorter, **asked))
            for each in names:
                own = named(model, each, step)
                for frame, answers in ((filtered, so_far), (smoothed, whole)):
                    answer = answers[own] if own in answers else answers[f"y[{step}]"][own]
                    close(answers_in(frame, each)[row], as_numbers(answer))
            row += 1
        close(total, logs[first:row].sum())


@every_model
@seeds_and_ways
def test_best_paths(name, seed, way):
    model, table = example(name, seed)
    states = [v for v in model.variables if model.template.domain(v) and v not in model.inputs]
    if not states:
        decoded = ss.decode(model, table, sequence="id")
        smoothed = ss.smooth(model, table, "y", sequence="id", use_target=True)
        return close(decoded["y"], smoothed["y"])
    for over in (None, states[:1], states[-1:]):
        decoded = ss.decode(model, table, over, sequence="id").with_columns(id=table["id"])
        ranked = ss.decode(model, table, over, k=3, sequence="id")
        ranked = ranked.with_columns(id=table["id"].gather(ranked["row"]))
        for part, path, own in zip(
            *(t.sort("id").partition_by("id") for t in (table, decoded, ranked)), strict=True
        ):
            network, asked = model.unroll(part.height), question(model, part)
            chosen = dict.fromkeys(
                named(model, v, t) for v in over or states for t in range(part.height)
            )
            best = ss.k_best(network, 3, over=list(chosen), **asked)
            close(path["log_score"], best[0].log_score)
            close(own.unique("rank").sort("rank")["log_score"], [each.log_score for each in best])
            for found in (path, *own.sort("row").partition_by("rank")):
                fixed = question(model, found.select("id", *over or states))["given"]
                assert asked["given"] | fixed == fixed | asked["given"]
                close(
                    ss.log_evidence(network, asked["given"] | fixed, do=asked["do"]),
                    found["log_score"][0],
                )


@every_model
@pytest.mark.parametrize(("seed", "stretches"), [(0, False), (1, True), (2, False)])
def test_forecasts_and_the_tracker(name, seed, stretches, monkeypatch):
    monkeypatch.setattr(exactly, "FEW_TERMS", 0 if stretches else 1e9)
    monkeypatch.setattr(exactly, "_TERMS_WORTH_COMPILING", 0 if stretches else 1e9)
    monkeypatch.setattr(exactly, "_FEW_STATES", 3)
    monkeypatch.setattr(exactly, "fits", lambda _: not stretches or name in NUMERIC[7:-1])
    model, table = example(name, seed)
    names, future = explained(model), dict.fromkeys(model.inputs, 1)
    ahead = ss.forecast(model, table, names, 3, sequence="id", given=future)
    filtered = ss.filter(model, table, names, sequence="id", use_target=True).with_columns(
        id=table["id"]
    )
    for part, own, so_far in zip(
        *(t.partition_by("id") for t in (table, ahead, filtered)), strict=True
    ):
        longer = pl.concat([part, pl.DataFrame([future | {"id": 0}] * 3)], how="diagonal_relaxed")
        expected = ss.smooth(model, longer, names, use_target=True).tail(3)
        tracker = ss.Tracker(model)
        for step, row in enumerate(part.iter_rows(named=True)):
            beliefs = tracker.update(row)
            for each in names:
                close(answers_in(so_far, each)[step], as_numbers(beliefs[each]))
        close(tracker.log_likelihood, ss.log_likelihood(model, part).sum())
        for each in names:
            close(answers_in(own, each), answers_in(expected, each))
            close(
                answers_in(tracker.forecast(each, 3, given=future), each),
                answers_in(own, each),
            )


@every_model
@seeds_and_ways
def test_a_step_of_em(name, seed, way):
    model, table = example(name, seed, lengths=[4] * 12)
    rows = [
        q["given"] | q["do"] for q in (question(model, part) for part in table.partition_by("id"))
    ]
    options = {"prior": 0, "max_iter": 1, "tol": 0}
    if name == "no noise":
        options["fixed"] = ["a", "a[0]"]
    fitted = ss.fit(model, table, sequence="id", **options)
    expected = ss.fit(model.unroll(4), rows, **options)
    unrolled = fitted.unroll(4)
    # Beside densities, engines differ in which blanks they fill in and which they leave out.
    same_step = name in GRAPHS or (seed < 2 and name != "no noise")
    assert fitted.report.log_likelihood > ss.log_likelihood(model, table, sequence="id").sum()
    for cpd in fitted.cpd_names if same_step else ():
        for part in ("table", "density"):
            if (own := getattr(unrolled.cpd(cpd), part)) is not None:
                close(own.values, getattr(expected.cpd(cpd), part).values)
    close(fitted.report.log_likelihood, ss.log_likelihood(fitted, table, sequence="id").sum())


@every_model
def test_draws_follow_the_posterior(name, way):
    model, table = example(name, 1, lengths=[4])
    names, count = explained(model), 4000
    drawn = ss.sample_paths(model, table, count, seed=1)
    smoothed = ss.smooth(model, table, names, use_target=True)
    for each in names:
        cells, expected = drawn[each].to_numpy().reshape(count, 4), answers_in(smoothed, each)
        if model.template.layout.is_numeric(each):
            assert (
                np.abs(cells.mean(axis=0) - expected[:, 0]) <= 0.08 * expected[:, 1] + 1e-6
            ).all()
            np.testing.assert_allclose(cells.std(axis=0), expected[:, 1], rtol=0.08, atol=1e-6)
        else:
            shares = (cells[..., None] == np.arange(expected.shape[1])).mean(axis=0)
            np.testing.assert_allclose(shares, expected, atol=0.035)
    if name in GRAPHS:
        likeliest = ss.decode(model, table)
        same = (
            drawn.select(names).to_numpy().reshape(count, -1)
            == likeliest.select(names).to_numpy().ravel()
        )
        chance = np.exp(likeliest["log_score"][0] - ss.log_likelihood(model, table).sum())
        assert same.all(axis=1).mean() == pytest.approx(chance, abs=0.035)


@every_model
def test_samples_follow_the_model(name):
    model, count = example(name, 0)[0], 6000
    given = dict.fromkeys(model.inputs, 1)
    drawn = ss.sample(model, 5, given=given, seed=0, sequences=count).filter(pl.col("time") == 4)
    last = ss.smooth(model, [given] * 5, explained(model)).tail(1)
    for each in explained(model):
        cells, [expected] = drawn[each].to_numpy(), answers_in(last, each)
        if model.template.layout.is_numeric(each):
            np.testing.assert_allclose(
                [cells.mean(), cells.std()], expected, atol=0.07 * expected[1]
            )
        else:
            np.testing.assert_allclose(
                np.bincount(cells, minlength=len(expected)) / count, expected, atol=0.03
            )


@every_model
def test_approximations_come_close(name):
    model, table = example(name, 1, lengths=[5], blanks=0.0 if name == "switching ar" else None)
    names = explained(model)
    exact, total = ss.filter(model, table, names, use_target=True), ss.log_likelihood(model, table)
    methods = {ss.Particles(40_000): 0.08}
    if name not in ("kalman", "regimes", "no noise", "ar"):
        methods[ss.Factored([[v for v in model.variables if v not in model.inputs]])] = 1e-8
    for method, tolerance in methods.items():
        found = ss.filter(model, table, names, use_target=True, method=method)
        for each in names:
            np.testing.assert_allclose(
                answers_in(found, each), answers_in(exact, each), atol=tolerance
            )
        np.testing.assert_allclose(
            ss.log_likelihood(model, table, method=method), total, atol=tolerance
        )
