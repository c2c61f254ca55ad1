"""Each step of odsF against an independent implementation, and the Berkeley benchmark."""

from math import hypot

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from scipy.io import loadmat
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist
from skimage import morphology

from fedtap.tasks.boundary import count_matches
from fedtap.tasks.boundary.layers import binarise, count
from fedtap.tasks.boundary.matching import match
from fedtap.tasks.boundary.suppression import suppress
from fedtap.tasks.thinning import thin

few = settings(max_examples=40, derandomize=True, deadline=None, database=None)
randoms = st.integers(0, 2**32).map(np.random.default_rng)
shapes = st.tuples(st.integers(1, 3), st.integers(1, 24), st.integers(1, 24))


def soft_edges(random, shape, blur=1.5):
    noise = ndimage.gaussian_filter(random.normal(size=shape), (0, blur, blur))
    return (255 / (1 + np.exp(-8 * noise))).astype(np.uint8)


def plain_matches(predicted, truth, max_distance):
    near = cdist(np.argwhere(predicted), np.argwhere(truth)) <= max_distance * hypot(*truth.shape)
    return np.count_nonzero(maximum_bipartite_matching(csr_array(near)) >= 0)


def plain_suppress(strength):
    def smooth(image, taps):
        return ndimage.convolve(image, np.outer(taps, taps) / sum(taps) ** 2, mode="reflect")

    edges = smooth(strength / 255, [1, 2, 1])
    ey, ex = np.gradient(smooth(edges, [1, 2, 3, 4, 5, 4, 3, 2, 1]))
    exx, (eyy, exy) = np.gradient(ex, axis=1), np.gradient(ey)
    angle = np.arctan(eyy * np.sign(-exy) / (exx + 1e-5)) % np.pi
    (y, x), kept = np.indices(edges.shape), edges.copy()
    for d in (-4, -3, -2, -1, 1, 2, 3, 4):
        at = y + d * np.sin(angle), x + d * np.cos(angle)
        kept[1.01 * edges < ndimage.map_coordinates(edges, at, order=1, mode="nearest")] = 0
    for k in range(5):
        kept[[k, -1 - k]] *= k / 5
        kept[:, [k, -1 - k]] *= k / 5
    return np.round(255 * kept)


def test_suppression_keeps_the_crest_of_a_ridge():
    strength = np.zeros((1, 12, 20), np.uint8)
    strength[..., 9:12] = 100, 200, 100
    expected = np.zeros_like(strength)
    expected[..., 10] = 0, 30, 60, 90, 120, 150, 150, 120, 90, 60, 30, 0
    np.testing.assert_array_equal(suppress(strength), expected)


def test_suppression_matches_a_plain_version_but_for_rounding():
    strength = soft_edges(np.random.default_rng(0), (3, 40, 50))
    expected = [plain_suppress(image) for image in strength]
    np.testing.assert_allclose(suppress(strength), expected, atol=1)


def test_a_strength_on_a_threshold_reaches_it():
    layers = binarise(np.array([0, 50, 51, 102, 255], np.uint8), np.arange(1, 5) / 5)
    assert layers.tolist() == [0, 0, 0b1, 0b11, 0b1111]
    assert count(layers, 4).tolist() == [3, 2, 1, 1]


def test_thinning_matches_scikit_image_on_every_neighbourhood():
    patterns = (np.arange(512)[:, None] >> np.arange(9) & 1).astype(bool).reshape(-1, 3, 3)
    np.testing.assert_array_equal(thin(patterns), [morphology.thin(one) for one in patterns])


@few
@given(randoms, shapes, st.sampled_from([1, 9, 17, 64]), st.sampled_from([0, 1, 3]))
def test_every_layer_thins_as_in_scikit_image(random, shape, depth, blur):
    strength, levels = soft_edges(random, shape, blur), random.random(depth)
    thinned = thin(binarise(strength, levels))
    for layer in {0, depth // 2, depth - 1}:
        expected = [morphology.thin(image / 255 >= levels[layer]) for image in strength]
        np.testing.assert_array_equal(thinned >> layer & 1, expected)


def test_matching_gives_up_the_nearest_pairs_to_pair_everything():
    truth = np.array([[[1, 1, 1, 1, 0]]], bool)
    predicted = np.array([[[0, 1, 1, 1, 1]]], np.uint8)
    np.testing.assert_array_equal(match(predicted, truth, 0.2), predicted)


@few
@given(randoms, shapes, st.sampled_from([0.01, 0.05, 0.1, 0.2]), st.sampled_from([0, 0.1, 0.5]))
def test_every_layer_matches_as_many_as_scipy(random, shape, max_distance, density):
    predicted = random.integers(256, size=shape, dtype=np.uint8) * (random.random(shape) < 0.6)
    truth = random.random(shape) < density
    matched = match(predicted, truth, max_distance)
    assert not (matched & ~predicted).any()
    for layer in range(8):
        for said, kept, true in zip(
            predicted >> layer & 1, matched >> layer & 1, truth, strict=True
        ):
            most = plain_matches(said, true, max_distance)
            assert kept.sum() == plain_matches(kept, true, max_distance) == most


def test_counts_at_99_thresholds_match_a_plain_loop():
    strength = soft_edges(np.random.default_rng(1), (2, 30, 40))
    target = (np.roll(strength, 2, axis=2) > 170).astype(np.uint8)
    expected = np.zeros((3, 99), int)
    for ridges, label in zip(suppress(strength), target, strict=True):
        truth = morphology.thin(label)
        for k in range(99):
            predicted = morphology.thin(ridges / 255 >= (k + 1) / 100)
            expected[:, k] += plain_matches(predicted, truth, 0.04), predicted.sum(), truth.sum()
    assert expected[0, 80] > 0
    np.testing.assert_array_equal(count_matches(strength, target, 99, 0.04), expected)


def test_agrees_with_the_berkeley_benchmark(real_data):
    """Recall pools over an image's truths; a predicted pixel is right if it matches in any."""
    folder = real_data / "bsds-bench"
    # The published counts are those of evenly spaced floats, the second of which exceeds 85/255.
    levels = np.linspace(1 / 6, 5 / 6, 5)
    found = right = said = true = 0
    for path in sorted(folder.glob("png/*.png")):
        predicted = thin(binarise(np.asarray(Image.open(path))[None], levels))
        people = loadmat(folder / "groundTruth" / f"{path.stem}.mat", simplify_cells=True)
        truths = [person["Boundaries"][None] > 0 for person in people["groundTruth"]]
        matched = np.array([match(predicted, truth, 0.0075) for truth in truths])
        found, true = found + count(matched, 5), true + np.count_nonzero(truths)
        right, said = right + count(np.bitwise_or.reduce(matched), 5), said + count(predicted, 5)
    recall, precision = found / true, right / said
    ours = np.column_stack((recall, precision, 2 * recall * precision / (recall + precision)))
    published = np.loadtxt(folder / "test_2" / "eval_bdry_thr.txt")[:, 1:]
    assert ours == pytest.approx(published, abs=0.003)
