"""Decode LDPC codes over three channels: python examples/parity_codes.py curves.png *.alist

A code is a network in which each check is the parity of a few bits, and is known to be 0. Decoding
is `predict` by belief propagation, with a received word in each row.
"""

import sys
from pathlib import Path

import numpy as np

import sepset as ss

CHANNELS = {
    "symmetric": ("Probability of a flip", np.linspace(0.03, 0.09, 7)),
    "erasure": ("Probability of an erasure", np.linspace(0.28, 0.46, 7)),
    "Gaussian": ("Standard deviation of the noise", np.linspace(0.68, 0.92, 7)),
}


def read_checks(path):
    """The (check, bit) matrix in an alist file."""
    lines = [line.split() for line in Path(path).read_text().splitlines()]
    (bits, count), _, _, _, *lists = (list(map(int, s)) for s in lines if s and s[0][0] != "#")
    checks = np.zeros((count, bits), bool)
    for row, members in zip(checks, lists[bits:], strict=True):
        row[[member - 1 for member in members if member]] = True
    return checks


def codewords(checks, count, random):
    """At random: the bits that elimination leaves free settle the others."""
    rows, pivots = checks.copy(), {}
    for number, row in enumerate(rows):
        if row.any():
            pivots[number] = row.argmax()
            rows[rows[:, pivots[number]] & (np.arange(len(rows)) != number)] ^= row
    words = random.integers(2, size=(count, checks.shape[1]))
    words[:, list(pivots.values())] = 0
    words[:, list(pivots.values())] = (1.0 * words @ rows[list(pivots)].T) % 2
    return words


def send(words, channel, noise, random):
    """What is heard, and its CPD given the bit that was sent."""
    if channel == "Gaussian":
        heard = 2.0 * words - 1 + noise * random.normal(size=words.shape)
        return heard, ss.Gaussian({0: -1, 1: 1}, sd=noise)
    hit = random.random(words.shape) < noise
    if channel == "erasure":
        return np.where(hit, 2, words), [[1 - noise, 0, noise], [0, 1 - noise, noise]]
    return words ^ hit, [[1 - noise, noise], [noise, 1 - noise]]


def code_network(checks, channel):
    bits = [f"bit{number}" for number in range(checks.shape[1])]
    parents = {bit: [] for bit in bits} | {f"heard {bit}": [bit] for bit in bits}
    cpds = dict.fromkeys(bits, (0.5, 0.5)) | {f"heard {bit}": channel for bit in bits}
    for number, row in enumerate(checks):
        parents[f"check{number}"] = [bits[member] for member in np.flatnonzero(row)]
        cpds[f"check{number}"] = np.eye(2)[np.indices([2] * row.sum()).sum(axis=0) % 2]
    states = {name: np.shape(cpd)[-1] for name, cpd in cpds.items() if np.shape(cpd)}
    return ss.BayesianNetwork(parents, states, cpds)


def decode(network, heard, iterations=50):
    """The probability that each bit of each word is 1."""
    bits = [name for name in network.variables if name.startswith("bit")]
    rows = {name: np.zeros(len(heard), int) for name in network.variables if "check" in name}
    rows |= {f"heard {bit}": column for bit, column in zip(bits, heard.T.copy(), strict=True)}
    found = ss.predict(network, rows, bits, method=ss.BeliefPropagation(max_iter=iterations))
    return found.select(f"{bit}=1" for bit in bits).to_numpy()


def error_rate(checks, channel, noise, count):
    random = np.random.default_rng(0)
    words = codewords(checks, count, random)
    heard, cpd = send(words, channel, noise, random)
    return np.mean((decode(code_network(checks, cpd), heard) > 0.5) != words)


def main(picture, *codes, count=512):
    from matplotlib.figure import Figure

    figure = Figure((10, 3.4), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (channel, (label, noises)) in zip(panels, CHANNELS.items(), strict=True):
        for path in codes:
            rates = [error_rate(read_checks(path), channel, noise, count) for noise in noises]
            axes.semilogy(noises, [rate or np.nan for rate in rates], "o-", label=Path(path).stem)
        axes.set(title=f"The {channel} channel", xlabel=label)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("Share of bits that are wrong")
    panels[-1].legend(loc="lower right")
    figure.savefig(picture)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else print(__doc__)
