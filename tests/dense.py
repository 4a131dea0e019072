"""Conditional Gaussian answers from one dense joint for each joint state, and random models."""

from itertools import product

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import sepset as ss


def random_hybrid(seed, states=3, numbers=5):
    rng = np.random.default_rng(seed)
    cards = {f"d{i}": int(rng.choice([1, 2, 2, 3])) for i in range(states)}
    graph, cpds = {}, {}
    for i, name in enumerate(cards):
        graph[name] = rng.permutation(list(cards)[:i])[: rng.integers(3)].tolist()
        cpds[name] = rng.dirichlet([2] * cards[name], [cards[v] for v in graph[name]])
    for i in range(numbers):
        discrete = rng.permutation(list(cards))[: rng.integers(3)].tolist()
        inputs = [f"x{j}" for j in rng.permutation(i)[: rng.integers(4)]]
        graph[f"x{i}"] = rng.permutation(discrete + inputs).tolist()
        shape = [cards[v] for v in graph[f"x{i}"] if v in cards]
        slopes = {v: rng.normal(size=shape) for v in inputs}
        cpds[f"x{i}"] = ss.Gaussian(rng.normal(0, 2, shape), rng.uniform(0.2, 2, shape), slopes)
    graph = {name: graph[name] for name in rng.permutation(list(graph)).tolist()}
    return ss.BayesianNetwork(graph, cards, cpds)


def _at(model, variable, value, world):
    key = tuple(world[v] for v in model.parents(variable) if v in world)
    return value[key if len(key) > 1 else key[0]] if key else value


def joint(model, world, do=None):
    """The numbers' names, mean and covariance in one joint state."""
    names = [v for v in model.column_names if v not in world]
    place, count = {name: i for i, name in enumerate(names)}, len(names)
    links, mean, noise = np.eye(count), np.zeros(count), np.zeros((count, count))
    for variable in (v for v in model.variables if v not in world):
        cpd, own = model.cpd(variable), [place[c] for c in model.columns_of(variable)]
        if variable in (do or {}):
            mean[own] = do[variable]
            continue
        given = cpd.arguments()
        mean[own] = _at(model, variable, cpd.mean, world)
        spread = np.array(
            _at(model, variable, given.get("covariance", given.get("variance")), world)
        )
        noise[np.ix_(own, own)] = np.diag(spread) if spread.ndim == 1 else spread
        for theirs, ours in zip(cpd.parents, model.parents(variable), strict=True):
            if ours in place:
                links[own[0], place[ours]] = -_at(model, variable, cpd.slopes[theirs], world)
    inverse = np.linalg.inv(links)
    return names, inverse @ mean, inverse @ noise @ inverse.T


def posterior(model, given, do=None):
    """ln P(given), and for each joint state: it, its probability, and the numbers' posterior."""
    do, given = do or {}, {v: x for v, x in given.items() if x is not None}
    discrete, known, found = list(model.declared_states), given | do, []
    for states in product(*([known[v]] if v in known else model.states(v) for v in discrete)):
        world = dict(zip(discrete, states, strict=True))
        rows = (
            model.cpd(v).row([world[p] for p in model.parents(v)])[world[v]]
            for v in discrete
            if v not in do
        )
        weight = np.log(list(rows)).sum()
        names, mean, covariance = joint(model, world, do)
        if seen := [i for i, name in enumerate(names) if name in given]:
            values, square = [given[names[i]] for i in seen], covariance[np.ix_(seen, seen)]
            weight += multivariate_normal.logpdf(values, mean[seen], square)
            gain = np.linalg.solve(square, covariance[seen]).T
            mean, covariance = (
                mean + gain @ (values - mean[seen]),
                covariance - gain @ covariance[seen],
            )
        found.append((world, weight, names, mean, covariance))
    total = logsumexp([each[1] for each in found])
    return total, [(world, np.exp(weight - total), *rest) for world, weight, *rest in found]


def moments(parts, wanted):
    places = [parts[0][2].index(name) for name in wanted]
    mean = sum(p * m[places] for _, p, _, m, _ in parts)
    spreads = (
        p * (c[np.ix_(places, places)] + np.outer(m[places] - mean, m[places] - mean))
        for _, p, _, m, c in parts
    )
    return mean, sum(spreads)


def chances(model, parts, variable):
    return [
        sum(p for world, p, *_ in parts if world[variable] == s) for s in model.states(variable)
    ]


def em_step(model, rows, weights):
    """By Gaussian and state of its discrete parents: the intercept, slopes and variance."""
    sums, total = {}, 0.0
    for row, weight in zip(rows, weights, strict=True):
        log_z, parts = posterior(model, row)
        total += weight * log_z
        for (world, p, names, mean, covariance), variable in product(
            parts, model.layout.columns_of
        ):
            places = [names.index(v) for v in (*model.parents(variable), variable) if v in names]
            point = np.r_[1, mean[places]]
            square = np.outer(point, point) + np.pad(covariance[np.ix_(places, places)], (1, 0))
            key = variable, tuple(world[v] for v in model.parents(variable) if v in world)
            sums[key] = sums.get(key, 0) + weight * p * square
    fits = {}
    for key, square in sums.items():
        coefficients = np.linalg.lstsq(square[:-1, :-1], square[-1, :-1])[0]
        fits[key] = (
            square[0, 0],
            [*coefficients, (square[-1, -1] - coefficients @ square[-1, :-1]) / square[0, 0]],
        )
    return total, fits


def parameters(model, variable, key):
    cpd = model.cpd(variable)
    world = dict(zip((v for v in model.parents(variable) if model.domain(v)), key, strict=True))
    values = [cpd.mean, *cpd.arguments().get("slopes", {}).values(), cpd.variance]
    return [_at(model, variable, each, world) for each in values]
