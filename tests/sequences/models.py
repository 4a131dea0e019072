"""Random dynamic networks and tables, and the same data as rows of their unrolled networks."""

import numpy as np
import polars as pl

import sepset as ss

GRAPHS = {
    "hmm": ("x[t-1] -> x -> y", {}),
    "outputs": ("x[t-1] -> x -> y, z", {}),
    "factorial": ("a[t-1] -> a; b[t-1] -> b; a, b -> y", {}),
    "coupled": ("a[t-1], b[t-1] -> a, b; a -> y; b -> z", {}),
    "second order": ("x[t-2], x[t-1] -> x -> y", {"early": "x[1]"}),
    "skipping": ("x[t-3] -> x -> y", {}),
    "autoregressive": ("x[t-1] -> x; x, y[t-1] -> y", {}),
    "driven": ("u, x[t-1] -> x -> y", {"inputs": "u"}),
    "driven late": ("u[t-1], x[t-1] -> x -> y; u -> y", {}),
    "static": ("s, x[t-1] -> x -> y; s -> y", {"static": "s"}),
    "apart": ("a[t-1] -> a -> y; b[t-1] -> b -> z", {}),
    "deep": ("x[t-1] -> x -> h -> y, z; h[t-1] -> z", {}),
    "two levels": ("x[t-1] -> x -> y; x -> a; a[t-1] -> a", {}),
    "no past": ("x -> y", {}),
}


def rows_of(random, shape, zeros):
    table = random.dirichlet(np.ones(shape[-1]), shape[:-1])
    table *= (random.random(shape) > zeros) | (table == table.max(axis=-1, keepdims=True))
    return table / table.sum(axis=-1, keepdims=True)


def discrete(name, random, zeros=0.0):
    graph, extras = GRAPHS[name]
    extras = dict(extras)
    early = dict.fromkeys([extras.pop("early")] if "early" in extras else [])
    shape = ss.DynamicNetwork(graph, initial=early, **extras)
    states = {v: int(random.integers(2, 4)) for v in shape.variables}
    model = ss.DynamicNetwork(graph, states, initial=early, **extras)
    cpds = {n: rows_of(random, model.template.family(n).shape, zeros) for n in model.cpd_names}
    return ss.DynamicNetwork(graph, states, cpds, **extras)


def table_from(model, random, lengths, hidden=(), blanks=0.2):
    """Sampled sequences, as a polars frame with the column `id`."""
    parts = []
    for number, length in enumerate(lengths):
        given = {
            name: random.integers(len(states), size=length).tolist()
            if (states := model.template.domain(name))
            else random.normal(size=length).tolist()
            for name in model.inputs
        }
        part = ss.sample(model, length, given=given, seed=int(random.integers(1 << 30)))
        for name in part.columns:
            size = 1 if name in model.static else length
            blank = np.resize(random.random(size) < blanks * (name not in model.inputs), length)
            part = part.with_columns(pl.when(~pl.Series(blank)).then(pl.col(name)))
        parts.append(part.with_columns(id=pl.lit(number)))
    return pl.concat(parts).drop([name for name in hidden if name in model.column_names])


def named(model, name, step):
    if name in model.static:
        return name
    return f"{name}[{step}]" if name in model.variables else f"y[{step}].{name}"


def question(model, part, steps=None, without=()):
    """The arguments `given` and `do` that a sequence's first rows are to its unrolled network."""
    found = {"given": {}, "do": {}}
    for step, row in enumerate(part.drop("id").head(steps or part.height).iter_rows(named=True)):
        for name, value in row.items():
            if value is not None and name not in without:
                found["do" if name in model.inputs else "given"][named(model, name, step)] = value
    return found


def as_numbers(answer):
    return (
        list(answer.values()) if isinstance(answer, ss.Distribution) else [answer.mean, answer.sd]
    )


def answers_in(frame, name):
    columns = [c for c in frame.columns if c.startswith(f"{name}=")] or [name, f"{name} sd"]
    return frame.select(columns).to_numpy()


def numeric(name, random):
    def normal(parents=(), states=None):
        shape = () if states is None else (states,)
        slopes = {parent: random.uniform(-0.8, 0.8, shape) for parent in parents}
        return ss.Gaussian(random.normal(size=shape), random.uniform(0.3, 2, shape), slopes)

    chain = {"x": rows_of(random, (3, 3), 0), "x[0]": rows_of(random, (3,), 0)}
    root = random.normal(size=(3, 2, 2))
    graph, states, cpds, extras = {
        "gaussian": ("x[t-1] -> x -> y", {"x": 3}, chain | {"y": normal(states=3)}, {}),
        "poisson": ("x[t-1] -> x -> y", {"x": 3}, chain | {"y": ss.Poisson([1, 4, 9])}, {}),
        "mixture": (
            "x[t-1] -> x -> y",
            {"x": 3},
            chain | {"y": ss.Mixture([normal(states=3), normal(states=3)], [0.3, 0.7])},
            {},
        ),
        "vector": (
            "x[t-1] -> x -> y",
            {"x": 3},
            chain
            | {
                "y": ss.MultivariateGaussian(
                    ["p", "q"], root[:, 0], root @ root.transpose(0, 2, 1) + np.eye(2)
                )
            },
            {},
        ),
        "hidden number": (
            "x[t-1] -> x -> h -> y",
            {"x": 3},
            chain | {"h": normal(states=3), "y": normal(["h"])},
            {},
        ),
        "softmax": (
            "u, x[t-1] -> x -> y",
            {"x": 2, "y": 3},
            {
                "x": ss.Logistic({"u": 1.5, "x[t-1]": 2}, -1),
                "x[0]": ss.Logistic({"u": -1}, 0.2),
                "y": rows_of(random, (2, 3), 0),
            },
            {"inputs": "u"},
        ),
        "noisy": (
            "a[t-1], b[t-1] -> a; b[t-1] -> b; a, b -> y",
            {"a": 2, "b": 2, "y": 2},
            {
                "a": ss.NoisyOr({"a[t-1]": 0.7, "b[t-1]": 0.3}, leak=0.1),
                "b": rows_of(random, (2, 2), 0),
                "y": ss.NoisyOr({"a": 0.8, "b": 0.5}, leak=0.05),
                "a[0]": [0.6, 0.4],
                "b[0]": [0.3, 0.7],
            },
            {},
        ),
        "kalman": (
            "a[t-1], b[t-1] -> a, b; a -> b; a, b -> y, z; y -> z",
            {},
            {
                "a": normal(["a[t-1]", "b[t-1]"]),
                "b": normal(["a[t-1]", "b[t-1]", "a"]),
                "y": normal(["a", "b"]),
                "z": normal(["a", "b", "y"]),
                "a[0]": normal(),
                "b[0]": normal(["a"]),
            },
            {},
        ),
        "regimes": (
            "r, u, h[t-2], h[t-1] -> h -> y; s -> y",
            {"r": 2},
            {
                "h": normal(["u", "h[t-2]", "h[t-1]"], 2),
                "h[0]": normal(["u"], 2),
                "s": normal(),
                "y": normal(["h", "s"]),
            },
            {"inputs": ["r", "u"], "static": "s"},
        ),
        "no noise": (
            "a[t-1], b[t-1] -> a; b[t-1] -> b; a -> y",
            {},
            {
                "a": ss.Gaussian(0, 0, {"a[t-1]": 1, "b[t-1]": 1}),
                "b": normal(["b[t-1]"]),
                "y": normal(["a"]),
                "a[0]": ss.Gaussian(1, 0),
                "b[0]": normal(),
            },
            {},
        ),
        "ar": ("y[t-1] -> y", {}, {"y": normal(["y[t-1]"]), "y[0]": normal()}, {}),
        "switching ar": (
            "x[t-1] -> x; x, y[t-1] -> y",
            {"x": 3},
            chain | {"y": normal(["y[t-1]"], 3), "y[0]": normal(states=3)},
            {},
        ),
    }[name]
    return ss.DynamicNetwork(graph, states, cpds, **extras)


NUMERIC = (
    "gaussian", "poisson", "mixture", "vector", "hidden number", "softmax", "noisy", "kalman",
    "regimes", "no noise", "ar", "switching ar",
)  # fmt: skip
HIDDEN = ("x", "a", "b", "h", "s")


def example(name, seed, lengths=(1, 2, 5, 4), blanks=None):
    """A model and a table. Odd seeds have zeros, and some seeds label the hidden variables."""
    random = np.random.default_rng(seed)
    model = numeric(name, random) if name in NUMERIC else discrete(name, random, 0.3 * (seed % 2))
    labelled = seed % 3 == 2 and name != "no noise"
    blanks = (0.0 if seed % 3 == 0 else 0.3) if blanks is None else blanks
    return model, table_from(model, random, lengths, () if labelled else HIDDEN, blanks)


def casino():
    """The HMM of the published cases."""
    return ss.DynamicNetwork(
        "x[t-1] -> x -> y",
        states={"x": 2, "y": 3},
        initial={"x": [0.65, 0.35]},
        cpds={"x": [[0.8, 0.2], [0.25, 0.75]], "y": [[0.6, 0.3, 0.1], [0.15, 0.25, 0.6]]},
    )


def long_table(*sequences, name="y"):
    return [{"id": i, name: value} for i, own in enumerate(sequences) for value in own]
