import numpy as np
import pytest

from fedtap.data.scenes import Scenes

SIZE, IMAGES = (24, 24), 40


@pytest.fixture(scope="module")
def floors():
    """The scores of the best predictors that ignore the image, worked out from the test labels."""
    scenes = Scenes(Scenes.Options(size=SIZE, test_images=IMAGES))
    samples = [scenes.read(id, ["sal", "normals"]) for id in scenes.ids("test")]
    salient = np.mean([sample["sal"] for sample in samples])
    normals = np.concatenate([sample["normals"].reshape(-1, 3) for sample in samples]).astype(float)
    direction = normals.mean(0) / np.linalg.norm(normals.mean(0))
    return {
        "sal": 100 * 1.3 * salient / (0.3 * salient + 1),
        "normals": 100 - np.degrees(np.arccos((normals @ direction).clip(-1, 1))).mean(),
    }


@pytest.mark.parametrize("method", ["fedtap", "fedavg-encoder"])
def test_a_dense_run_learns_well_beyond_a_constant(method, floors, run_tiny):
    settings = [f"method.name={method}", "tasks={sal: active, normals: active}", "rounds=10"]
    settings += [f"data.size={list(SIZE)}", f"data.test_images={IMAGES}", "data.train_images=300"]
    metrics = run_tiny(*settings, "train.samples_per_round=64", "model.decoder_width=8").metrics
    scores = (
        metrics.query("final and split == 'test' and metric == 'score'").set_index("task").value
    )
    assert scores["sal"] > floors["sal"] + 25 and scores["normals"] > floors["normals"] + 10
