"""The example programs, on small inputs."""

import numpy as np
from matplotlib.image import imsave

from examples import denoising, parity_codes, stereo, turbo_code
from tests.oracle import shared


def test_denoising(tmp_path):
    assert denoising.main(tmp_path / "picture.png", 64) < 0.05


def test_stereo(tmp_path):
    left = np.random.default_rng(0).random((12, 48, 3))
    imsave(tmp_path / "left.png", left)
    imsave(tmp_path / "right.png", np.roll(left, -5, axis=1))
    paths = (tmp_path / f"{name}.png" for name in ("left", "right", "depth"))
    assert (stereo.main(*paths) == 5).all()


def test_a_hamming_code_recovers_erasures(tmp_path):
    rows = ["1 2 4 5", "1 3 4 6", "2 3 4 7"]
    (code := tmp_path / "hamming.alist").write_text("\n".join(["7 3", "3 4", *["1"] * 9, *rows]))
    assert parity_codes.error_rate(parity_codes.read_checks(code), "erasure", 0.1, 200) < 0.01
    parity_codes.main(tmp_path / "curves.png", code, count=8)


def test_a_real_code_corrects_every_channel():
    checks = parity_codes.read_checks(shared("codes/WIMAX_288_576.alist"))
    for channel, noise in (("symmetric", 0.03), ("erasure", 0.25), ("Gaussian", 0.65)):
        assert parity_codes.error_rate(checks, channel, noise, 32) == 0


def test_turbo_rounds_lower_the_error():
    rates = turbo_code.error_rates(1.0, 20)
    assert rates[-1] < rates[0] / 5
