"""Depth from two views: python examples/stereo.py left.png right.png depth.png [truth.png]

Each pixel's state is how far it shifts between the views. It pays for a poor match, and for a shift
unlike its neighbours', though less across an edge in the picture. The settings suit Middlebury's
Tsukuba pair, whose truth is 16 times the shift, and 0 where that is unknown.
"""

import sys

import numpy as np

import sepset as ss

SHIFTS, WORST_MATCH, SMOOTHNESS, EDGE = 16, 0.08, 0.025, 0.04


def stereo_model(left, right):
    """From (row, column, colour) arrays of 0 to 1."""
    moved = np.stack([np.roll(right, shift, axis=1) for shift in range(SHIFTS)], axis=2)
    mismatch = np.abs(left[:, :, None] - moved).mean(axis=-1).clip(max=WORST_MATCH)
    flat = [np.abs(np.diff(left, axis=axis)).mean(axis=-1) < EDGE for axis in (1, 0)]
    strengths = [SMOOTHNESS * np.where(each, 1, 0.35) for each in flat]
    return ss.metric_grid(left.shape[:2], SHIFTS, strengths, -mismatch, truncate=2)


def main(left, right, picture="stereo.png", truth=None, seconds=10):
    from matplotlib.figure import Figure
    from matplotlib.image import imread

    left, right = (imread(path)[..., :3] for path in (left, right))
    best = ss.most_likely(stereo_model(left, right), method="approximate", time_limit=seconds)
    shifts = np.reshape(list(best.values()), left.shape[:2])
    title = f"Score {best.log_score:,.1f}, and none can pass {best.bound:,.1f}"
    if truth:
        true = np.atleast_3d(imread(truth))[..., 0] * 255 / 16
        title += f"\n{np.mean(np.abs(shifts - true)[true > 0] > 1.01):.1%} are off by more than one"
    figure = Figure((6, 4.4), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(shifts, cmap="magma"), label="Shift in pixels", shrink=0.85)
    axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(picture)
    print(title)
    return shifts


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else print(__doc__)
