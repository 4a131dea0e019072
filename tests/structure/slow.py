"""Scores from their definitions, and searches by enumeration."""

from collections import Counter
from functools import cache
from itertools import combinations, permutations
from math import lgamma, log, pi, prod

import numpy as np
from scipy.special import multigammaln
from scipy.stats import norm

import sepset as ss
from tests.oracle import random_network


def table(seed, size=5, rows=150, numbers=0, widest=None):
    """Columns of states from a random network, and then numbers that depend on what is before."""
    rng, columns = np.random.default_rng(seed), {}
    if size:
        model = random_network(seed, size, zeros=0.4)
        drawn = ss.sample(model, rows, seed=seed)
        columns = {name: drawn[name].cast(str).to_list() for name in sorted(model.variables)}
    if widest:
        noise = rng.integers(widest // 2, size=rows)
        columns["wide"] = [
            f"s{2 * n + (a == 'a')}" for n, a in zip(noise, columns["v1"], strict=True)
        ]
    for index in range(numbers):
        cells = rng.normal(size=rows)
        for name, other in columns.items():
            values = np.array(other) if name[0] == "x" else np.array(other) == "a"
            cells = cells + values * rng.choice([0, 0, 0.7, -1.5])
        columns[f"x{index}"] = (cells * 10.0 ** rng.integers(-1, 2) + 3).tolist()
    return columns


def types_of(columns):
    return {name: "continuous" if name[0] == "x" else "discrete" for name in columns}


class Slow:
    """`imposed` lists, by variable, whether it was set in each row."""

    def __init__(self, columns, score, weights=None, imposed=None):
        self.columns, self.score, self.imposed = columns, score, imposed or {}
        self.weights = np.array(weights or [1.0] * len(next(iter(columns.values()))))
        self.price = {"bic": log(self.weights.sum()) / 2, "aic": 1, "likelihood": 0}.get(score)
        self.family = cache(self._family)

    def of(self, model):
        return sum(self.family(v, tuple(sorted(model.parents(v)))) for v in model.variables)

    def _family(self, child, parents):
        states = [p for p in parents if p[0] != "x"]
        if child[0] != "x" and len(states) < len(parents):
            return -np.inf
        weights = self.weights * ~np.array(self.imposed.get(child, False))
        keys = [tuple(self.columns[p][row] for p in states) for row in range(len(weights))]
        size = prod(len(set(self.columns[p])) for p in states)
        sparse = -len(parents) * log(len(self.columns)) * (self.score == "auto")
        if child[0] == "x":
            numbers = [*(p for p in parents if p[0] == "x"), child]
            groups = (weights * [each == key for each in keys] for key in set(keys))
            fit = sum(self._regression(numbers, own, states) for own in groups if own.any())
            price = log(self.weights.sum()) / 2 if self.score == "auto" else self.price or 0
            return fit - price * size * (len(numbers) + 1) + sparse
        cells, rows, width = Counter(), Counter(), len(set(self.columns[child]))
        for key, state, weight in zip(keys, self.columns[child], weights, strict=True):
            cells[key, state] += weight
            rows[key] += weight
        if self.price is not None:
            fit = sum(n * log(n / rows[key]) for (key, _), n in cells.items() if n)
            return fit - self.price * size * (width - 1)
        a = 1 if self.score == "k2" else (4 if self.score == "auto" else 1) / (size * width)
        fit = sum(lgamma(a + n) - lgamma(a) for n in cells.values())
        return fit - sum(lgamma(a * width + n) - lgamma(a * width) for n in rows.values()) + sparse

    def _regression(self, names, weights, divided):
        n, values = weights.sum(), np.array([self.columns[name] for name in names])
        values = values - np.average(values, 1, self.weights)[:, None]
        sd, lenient = np.sqrt(np.average(values**2, 1, self.weights)), self.score == "auto"
        if self.price is not None or lenient:
            inputs = np.vstack([np.ones(len(weights)), values[:-1]]) * np.sqrt(weights)
            target = values[-1] * np.sqrt(weights)
            left = target - np.linalg.lstsq(inputs.T, target)[0] @ inputs
            if (divided or names[1:]) and (
                n < len(inputs) + 1 + 2 * lenient or left @ left < 1e-12
            ):
                return norm.logpdf(values[-1], 0, sd[-1]) @ weights if lenient else -np.inf
            return -n / 2 * (log(2 * pi * (left @ left) / n) + 1)

        def marginal(k):
            """Of the first k numbers, under a normal-Wishart prior."""
            part, prior = values[:k], np.diag(0.5 * sd[:k] ** 2)
            mean = part @ weights / n
            apart = part - mean[:, None]
            after = prior + (apart * weights) @ apart.T + n / (n + 1) * np.outer(mean, mean)
            return k and (
                multigammaln((n + k + 2) / 2, k)
                - multigammaln((k + 2) / 2, k)
                - k / 2 * (n * log(pi) + log(n + 1))
                + (k + 2) / 2 * np.linalg.slogdet(prior)[1]
                - (n + k + 2) / 2 * np.linalg.slogdet(after)[1]
            )

        return marginal(len(names)) - marginal(len(names) - 1)

    def best(self, fits=lambda child, parents: True):
        """The highest score of any network whose families all fit."""

        @cache
        def among(child, before):
            sets = (s for k in range(len(before) + 1) for s in combinations(sorted(before), k))
            return max((self.family(child, s) for s in sets if fits(child, s)), default=-np.inf)

        return max(
            sum(among(child, frozenset(order[:i])) for i, child in enumerate(order))
            for order in permutations(self.columns)
        )
