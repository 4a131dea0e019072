"""Random Markov networks, and their answers from the whole joint table."""

from itertools import combinations

import numpy as np
from scipy.special import logsumexp

import sepset as ss


def random_markov(seed, size=8, factors=12, strength=1.0, zeros=0.0, arity=3, cards=(1, 2, 2, 3)):
    """Some joint state is always possible. Shared tables and lone variables occur."""
    rng = np.random.default_rng(seed)
    states = {f"v{i}": int(rng.choice(cards)) for i in range(size)}
    safe, found = {name: rng.integers(card) for name, card in states.items()}, []
    for _ in range(factors):
        scope = rng.permutation(list(states))[: rng.integers(1, arity + 1)].tolist()
        logs = strength * rng.normal(size=[states[name] for name in scope])
        ruled_out = rng.random(logs.shape) < zeros
        ruled_out[tuple(safe[name] for name in scope)] = False
        found.append(ss.Factor.from_logs(scope, np.where(ruled_out, -np.inf, logs)))
    return ss.MarkovNetwork(states, found + found[: seed % 2])


def random_tree(seed, size=7, strength=1.0, zeros=0.0):
    rng = np.random.default_rng(seed)
    states, found = {"v0": 3}, []
    while len(states) < size:
        fresh = {f"v{len(states) + i}": int(rng.integers(2, 4)) for i in range(rng.integers(1, 3))}
        scope = rng.permutation([str(rng.choice(list(states))), *fresh]).tolist()
        states |= fresh
        logs = strength * rng.normal(size=[states[name] for name in scope])
        logs.reshape(-1)[1:][rng.random(logs.size - 1) < zeros] = -np.inf
        found.append(ss.Factor.from_logs(scope, logs))
    found += [ss.Factor.from_logs(n, strength * rng.normal(size=k)) for n, k in states.items()]
    return ss.MarkovNetwork(states, found)


def spin_glass(seed, side, strength=1.0, field=0.3):
    rng = np.random.default_rng(seed)
    couplings = rng.normal(size=(side, side - 1)), rng.normal(size=(side - 1, side))
    return ss.ising_grid(
        (side, side), [strength * each for each in couplings], field * rng.normal(size=(side, side))
    )


def dense(seed, size, states=2, strength=1.0):
    rng = np.random.default_rng(seed)
    edges = list(combinations(range(size), 2))
    tables = strength * rng.normal(size=(len(edges), states, states))
    return ss.pairwise_network(edges, tables, rng.normal(size=(size, states)))


class Truth:
    def __init__(self, model, given=None):
        self.model = model
        markov = model if isinstance(model, ss.MarkovNetwork) else ss.to_markov(model)
        names = self.names = list(model.variables)
        logs = np.zeros([len(model.states(name)) for name in names])
        tables = [(factor.variables, factor.log_values) for factor in markov.factors]
        for name, state in (given or {}).items():
            tables.append(([name], np.where([s == state for s in model.states(name)], 0, -np.inf)))
        for scope, table in tables:
            wider = table.reshape(table.shape + (1,) * (len(names) - len(scope)))
            logs = logs + np.moveaxis(wider, range(len(scope)), list(map(names.index, scope)))
        self.logs, self.log_z, self.best = logs, logsumexp(logs), logs.max()

    def summed(self, kept):
        moved = np.moveaxis(self.logs, list(map(self.names.index, kept)), range(len(kept)))
        with np.errstate(divide="ignore"):
            return logsumexp(moved.reshape(*moved.shape[: len(kept)], -1), axis=-1)

    def marginal(self, *names):
        return np.exp(self.summed(names) - self.log_z)

    def score(self, assignment):
        places = tuple(self.model.states(name).index(state) for name, state in assignment.items())
        return self.summed(list(assignment))[places]

    def error(self, marginals):
        return max(np.abs(marginals[n].probabilities - self.marginal(n)).max() for n in self.names)


def possible_evidence(model, seed, count=2):
    row = ss.sample(model, 1, seed=seed).to_dicts()[0]
    return {name: row[name] for name in list(row)[seed % 3 :][:count]}
