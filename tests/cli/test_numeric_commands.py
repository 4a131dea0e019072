import json

import pytest

import sepset as ss
from sepset.cli.main import run
from tests import dense
from tests.oracle import close


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = dense.random_hybrid(2)
    ss.write(model, "m.toml")
    ss.sample(model, 400, seed=0).with_row_index("id").write_csv("rows.csv")
    return model


def test_query_gives_moments_and_quantiles(files, capsys):
    assert (
        run(["query", "m.toml", "--given", "X1=-0.5", "--quantile", "0.2", "--at", "1", "--json"])
        == 0
    )
    found, expected = json.loads(capsys.readouterr().out), ss.query(files, "x3", {"x1": -0.5})
    facts = found["marginals"]["x3"]
    close(
        [facts["mean"], facts["20%"], facts["cdf(1)"]],
        [expected.mean, expected.quantile(0.2), expected.cdf(1)],
    )
    close(found["log_evidence"], ss.log_evidence(files, {"x1": -0.5}))
    assert run(["query", "m.toml", "x0", "x3", "--joint"]) == 0
    assert "covariance" in capsys.readouterr().out


def test_fit_takes_types_bins_and_kinds(files, capsys):
    options = "--bins x0=4 --bins x1=edges:-1,2 --type id=count --cpd x2=mixture:2,d2=softmax:l2:1"
    assert (
        run(["fit", "x0, x3 -> d2; x1 -> x2; id", "rows.csv", *options.split(), "-o", "f.toml"])
        == 0
    )
    fitted = ss.read("f.toml")
    assert (len(fitted.states("x0")), fitted.states("x1").edges, fitted.cpd("d2").l2) == (
        4,
        (-1, 2),
        1,
    )
    assert (len(fitted.cpd("x2").components), fitted.cpd("id").rate) == (2, 199.5)
    assert run(["fit", "d2 -> *", "rows.csv", "-o", "f.toml"]) == 0
    assert "left out the column 'id'" in capsys.readouterr().err
    assert run(["predict", "f.toml", "rows.csv", "-t", "x1", "-o", "p.csv"]) == 0
    assert ss.read_table("p.csv").columns == ["x1", "x1 sd"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("query m.toml --given x1=big", "'x1' is a number"),
        ("fit x0 rows.csv --type x0=real", "one of 'discrete'"),
        ("fit x0 rows.csv --bins x0=many", "--bins takes"),
        ("fit x0 rows.csv --cpd x0=gamma", "--cpd takes"),
        ("convert m.toml m.bif", "only tables"),
        ("convert m.toml m.bif --to tables", "involves numbers"),
    ],
)
def test_mistakes(files, capsys, command, message):
    assert run(command.split()) == 2
    assert message in capsys.readouterr().err
