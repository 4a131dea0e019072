from pathlib import Path

import pytest

import sepset as ss
from tests.oracle import close, random_network, random_rows


def everything():
    """A fitted model that uses each part of the format."""
    model = ss.BayesianNetwork(
        "h -> a, b; a -> c",
        {"h": 2, "a": ["x", 'say "y"\n', "é"], "c": [False, True]},
        {"h": [0.4, 0.6]},
        tie={"item": ["a", "b"]},
        tie_rows={"c": [["x", "é"]]},
        zeros={"item": {0: ["é"]}},
    )
    rows = {"a": ["x", "é", None], "b": ["x", None, "é"], "c": [True, False, True], "n": [3, 2, 1]}
    return ss.fit(model, rows, {"item": ss.BDe(2), "c": [1, 2]}, weights="n", fixed="h")


@pytest.mark.parametrize("name", ["m.toml", "m.json", "m.TOML.gz"])
def test_a_model_comes_back_whole(tmp_path, name):
    fitted = ss.fit(random_network(1), random_rows(random_network(1), 0, 50))
    for model in (everything(), fitted, ss.BayesianNetwork("a -> b", {"a": 2})):
        ss.write(model, tmp_path / name)
        back = ss.read(tmp_path / name)
        assert back == model
        if model.is_fitted:
            assert back.report == model.report
            assert all(back.counts(n).equals(model.counts(n)) for n in model.cpd_names)


@pytest.mark.parametrize("name", ["version_1.toml", "version_1.json"])
def test_a_file_of_each_version_still_opens(name):
    model, expected = ss.read(Path(__file__).parent / name), everything()
    assert (model.ties, model.constraints) == (expected.ties, expected.constraints)
    close(model.parameters.values, expected.parameters.values, 1e-5)
    more = {"a": ["x"], "b": ["é"], "c": [False], "n": [5]}
    close(
        ss.update(model, more).parameters.values, ss.update(expected, more).parameters.values, 1e-5
    )


@pytest.mark.parametrize("name", ["m.toml", "m.json", "m.json.gz", "m.bif"])
def test_a_file_cut_off_anywhere_is_refused(tmp_path, movies, name):
    path = tmp_path / name
    ss.write(movies, path)
    whole = path.read_bytes().rstrip(b"\n")
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ss.FormatError):
            ss.read(path)


BY_HAND = """
sepset = 1
[variables]
rain = { states = ["no", "yes"] }
wet = { parents = ["rain"], states = 2 }
[cpds]
rain.p = [0.8, 0.2]
wet.rows = [{ given = "yes", p = [0, 1] }, { given = "no", p = [0.9, 0.1] }]
"""


def test_a_file_written_by_hand(tmp_path):
    (tmp_path / "m.toml").write_text(BY_HAND)
    close(ss.query(ss.read(tmp_path / "m.toml"), "wet"), [0.72, 0.28])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sepset = 1", "sepset = 99", "Upgrade"),
        ("sepset = 1", "", "not a sepset model"),
        ("parents", "parent", "variables.wet.*parent"),
        ('["rain"]', '["rian"]', "Did you mean 'rain'"),
        ("0.9, 0.1", "0.9, 0.2", "rain=no .* sums to 1.1"),
        ('given = "no"', 'given = "yes"', "a row twice"),
        ("[0.8, 0.2]", "[" * 100_000, "nested|not TOML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_explained(tmp_path, old, new, message):
    (tmp_path / "m.toml").write_text(BY_HAND.replace(old, new))
    with pytest.raises(ss.FormatError, match=message):
        ss.read(tmp_path / "m.toml")


def test_a_learned_model_of_version_1_still_opens():
    model = ss.read(Path(__file__).parent / "version_1_learned.toml")
    assert len(model.arcs) == model.report.structure.arcs == 7
    assert ("ben", "supplier") in model.report.structure.undirected
