"""A turbo code as two chains that exchange messages: python examples/turbo_code.py curves.png

Each bit is sent as it is, with a parity from each of two small machines. The second machine reads
the bits shuffled. Either alone is a chain, which `smooth` solves exactly. Each then passes on what
it alone has learned about each bit, which is loopy belief propagation between two clusters.
"""

import sys

import numpy as np

import sepset as ss

ROUNDS = (1, 2, 4, 8)


def step(state, bit):
    """The next state and the parity of a recursive machine that remembers two bits."""
    fed = bit ^ state // 2 ^ state % 2
    return 2 * fed + state // 2, fed ^ state % 2


def parities(words):
    found, state = np.empty_like(words), np.zeros(len(words), int)
    for time in range(words.shape[1]):
        state, found[:, time] = step(state, words[:, time])
    return found


def machine(noise):
    """`hint` stands for all else that is known of a bit. A hint of y is log-odds of 2y."""
    following, parity = step(*np.indices((4, 2)))
    return ss.DynamicNetwork(
        "state[t-1], bit[t-1] -> state; state, bit -> parity; bit -> hint",
        states={"state": 4, "bit": 2},
        initial={"state": [1, 0, 0, 0]},
        cpds={
            "state": np.eye(4)[following],
            "bit": [0.5, 0.5],
            "parity": ss.Gaussian(2.0 * parity - 1, sd=noise),
            "hint": ss.Gaussian({0: -1, 1: 1}, sd=1),
        },
    )


def news(model, heard_parity, odds):
    """The log-odds that a chain adds to those it is given."""
    word = np.arange(odds.size) // odds.shape[1]
    rows = {"word": word, "parity": heard_parity.ravel(), "hint": odds.ravel() / 2}
    found = ss.smooth(model, rows, "bit", sequence="word")
    zero, one = (np.log(found[f"bit={bit}"].to_numpy() + 1e-300) for bit in (0, 1))
    return ((one - zero).reshape(odds.shape) - odds).clip(-50, 50)


def error_rates(noise, count, length=256):
    """After each round."""
    random, model = np.random.default_rng(0), machine(noise)
    words, shuffle = random.integers(2, size=(count, length)), random.permutation(length)
    sent = np.array([words, parities(words), parities(words[:, shuffle])])
    plain, first, second = 2.0 * sent - 1 + noise * random.normal(size=sent.shape)
    odds, from_second, rates = 2 * plain / noise**2, np.zeros(words.shape), []
    for _ in range(max(ROUNDS)):
        from_first = news(model, first, odds + from_second)
        from_second[:, shuffle] = news(model, second, (odds + from_first)[:, shuffle])
        rates.append(np.mean((odds + from_first + from_second > 0) != words))
    return rates


def main(picture="turbo_code.png", count=1000):
    from matplotlib.figure import Figure

    decibels = np.linspace(-0.5, 2.5, 7)
    rates = np.array([error_rates(np.sqrt(1.5 / 10 ** (each / 10)), count) for each in decibels])
    figure = Figure((5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for rounds in ROUNDS:
        axes.semilogy(decibels, rates[:, rounds - 1], "o-", label=str(rounds))
    axes.set(xlabel="Energy a bit, over noise (dB)", ylabel="Share of bits that are wrong")
    axes.legend(title="Rounds")
    axes.grid(alpha=0.3)
    figure.savefig(picture)


if __name__ == "__main__":
    main(*sys.argv[1:2])
