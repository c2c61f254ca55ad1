from colorsys import hsv_to_rgb, rgb_to_hsv

import numpy as np
import pytest
import torch

from fedtap.data.colour import Jitter, Look


def as_images(*colours):
    return torch.tensor(colours, dtype=torch.float32)[:, :, None, None]


def jittered(colour, brightness=0, contrast=1, contrast_first=True, saturation=1, hue=0):
    jitter = Jitter(*np.array([[brightness], [contrast], [contrast_first], [saturation], [hue]]))
    return jitter.apply_(as_images(colour)).flatten().tolist()


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ({}, (200, 100, 20)),
        ({"brightness": -32}, (168, 68, 0)),
        ({"contrast": 1.5}, (255, 150, 30)),
        ({"brightness": 10, "contrast": 0.5}, (105, 55, 15)),
        ({"saturation": 0.5}, (200, 150, 110)),
        ({"saturation": 1.5}, (200, 800 / 9, 0)),
        ({"hue": 1 / 3}, (20, 200, 100)),
        ({"hue": -0.1}, (200, 20, 48)),
        ({"contrast": 1.5, "saturation": 0.5}, (255, 202.5, 142.5)),
        ({"contrast": 1.5, "saturation": 0.5, "contrast_first": False}, (255, 225, 165)),
    ],
)
def test_each_step_on_one_colour(steps, expected):
    assert jittered((200, 100, 20), **steps) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("level", [0, 77, 255])
def test_grey_has_no_hue_to_turn(level):
    assert jittered([level] * 3, saturation=1.5, hue=0.1) == [level] * 3


def test_saturation_and_hue_agree_with_colorsys():
    rng = np.random.default_rng(0)
    colours = np.vstack([rng.integers(0, 256, (500, 3)), rng.choice([0, 90, 255], (500, 3))])
    factors, turns = rng.uniform(0.5, 1.5, 1000), rng.uniform(-1 / 3, 1 / 3, 1000)
    expected = []
    for colour, factor, turn in zip(colours.tolist(), factors, turns, strict=True):
        hue, saturation, value = rgb_to_hsv(*colour)
        expected.append(hsv_to_rgb((hue + turn) % 1, min(saturation * factor, 1), value))
    jitter = Jitter(np.zeros(1000), np.ones(1000), np.ones(1000, bool), factors, turns)
    result = jitter.apply_(as_images(*colours.tolist()))
    np.testing.assert_allclose(result.flatten(1), expected, atol=1e-3)


def test_each_step_happens_half_the_time_on_its_own_and_spans_its_range():
    jitter = Jitter.draw(np.random.default_rng(0), 4000)
    steps = np.array(
        [
            jitter.brightness / 32,
            2 * jitter.contrast - 2,
            2 * jitter.saturation - 2,
            jitter.hue * 10,
        ]
    )
    np.testing.assert_allclose([-steps.min(1), steps.max(1)], 1, atol=0.01)
    coins = np.vstack([steps != 0, jitter.contrast_first])
    np.testing.assert_allclose(coins.mean(1), 0.5, atol=0.03)
    np.testing.assert_allclose(np.corrcoef(coins), np.eye(5), atol=0.06)


def test_a_look_scales_shifts_and_clips_each_channel():
    look = Look(gain=(0.5, 1, 2), offset=(10, 20, 30))
    assert look.apply_(as_images((100, 100, 200))).flatten().tolist() == [60, 120, 255]


@pytest.mark.parametrize("seed", range(10))
def test_a_look_moves_smoothly_from_nothing_to_a_strong_but_legible_shift(seed):
    looks = [Look.draw(np.random.default_rng(seed), strength) for strength in np.linspace(0, 1, 51)]
    assert looks[0] == Look()
    greys = as_images((20, 20, 20), (200, 200, 200))
    path = torch.stack([look.apply_(greys.clone()) for look in looks])
    assert path.diff(dim=0).abs().max() < 8
    assert (path[-1] - greys).abs().max() > 40
    dark, light = path[-1]
    assert (light - dark).mean() > 50


def test_different_generators_give_different_looks():
    assert Look.draw(np.random.default_rng(0), 1) != Look.draw(np.random.default_rng(1), 1)
