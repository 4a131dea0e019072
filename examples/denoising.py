"""Clean up a noisy black-and-white picture: python examples/denoising.py picture.png

Neighbouring pixels tend to agree, and each pixel tends to agree with what was seen. A graph cut
finds the most probable picture exactly, and belief propagation says how sure each pixel is.
"""

import sys

import numpy as np

import sepset as ss

FLIPPED, SMOOTHNESS = 0.2, 0.7


def drawing(side):
    """A ring, a disc and a bar, as -1 and 1."""
    y, x = np.mgrid[:side, :side] / side
    ring = np.abs(np.hypot(x - 0.36, y - 0.4) - 0.22) < 0.06
    disc = np.hypot(x - 0.76, y - 0.3) < 0.1
    bar = (np.abs(y - 0.95 + 0.25 * x) < 0.05) & (np.abs(x - 0.55) < 0.35)
    return np.where(ring | disc | bar, 1, -1)


def denoise(seen):
    """The most probable picture, and each pixel's probability of being 1."""
    model = ss.ising_grid(seen.shape, SMOOTHNESS, seen * np.log((1 - FLIPPED) / FLIPPED) / 2)
    best = ss.most_likely(model)
    beliefs = ss.marginals(model, method=ss.BeliefPropagation(tol=1e-3))
    return (
        np.reshape(list(best.values()), seen.shape),
        np.reshape([belief[1] for belief in beliefs.values()], seen.shape),
    )


def main(picture="denoising.png", side=256):
    from matplotlib.figure import Figure

    clean = drawing(side)
    seen = np.where(np.random.default_rng(0).random(clean.shape) < FLIPPED, -clean, clean)
    best, chances = denoise(seen)
    panels = {
        f"Seen: {np.mean(seen != clean):.1%} wrong": seen,
        f"Most probable: {np.mean(best != clean):.1%} wrong": best,
        "Probability of black": chances,
    }
    figure = Figure((9, 3.3), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(image, cmap="gray_r", interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(picture)
    return np.mean(best != clean)


if __name__ == "__main__":
    print(f"{main(*sys.argv[1:2]):.1%} of the pixels are still wrong.")
