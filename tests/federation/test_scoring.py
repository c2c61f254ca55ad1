import pytest

from fedtap.problems import dense_scoring as scoring


def test_scores_do_not_depend_on_how_many_images_are_scored_at_once(run_tiny, monkeypatch):
    sizes, evaluation_batch = [], scoring.evaluation_batch

    def spy(images, *rest):
        sizes.append(len(images))
        return evaluation_batch(images, *rest)

    def scored(weights_per_pixel):
        monkeypatch.setattr(scoring, "WEIGHTS_PER_PIXEL", weights_per_pixel)
        sizes.clear()
        return run_tiny("method.name=local").runs.loc[0, "score"], max(sizes)

    monkeypatch.setattr(scoring, "evaluation_batch", spy)
    monkeypatch.setattr(scoring, "FEWEST_PIXELS", 1)
    (few, small), (many, large) = scored(10**9), scored(1)
    assert (small, large) == (4, 12) and many == pytest.approx(few, abs=1e-3)
