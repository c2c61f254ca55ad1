import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F

import fedtap
from fedtap.data import features
from fedtap.models import frozen
from fedtap.models.flat import FlatWeights
from fedtap.models.initial import initial_network
from fedtap.models.settings import ModelSettings

FROZEN = ["model.frozen=true", "rounds=3", "data.train_images=20", "data.test_images=4"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDTAP_CACHE", str(tmp_path / "cache"))
    return lambda: sorted(tmp_path.glob(f"cache/{features.PREFIX}*/{'?' * 32}"))


@pytest.mark.parametrize("encoder", ["small", "test_vit model.pretrained=false model.zoom=2"])
def test_a_cold_warm_damaged_or_absent_cache_gives_the_same_bits(
    encoder, run_tiny, cache, monkeypatch, assert_identical
):
    def run():
        return run_tiny(*FROZEN, *f"model.encoder={encoder}".split(), "eval.flops=true")

    cold, files = run(), cache()
    assert 24 < len(files) <= 2 * 18 + 2 + 4  # training images both ways, hold-out and test
    written = [file.stat().st_mtime_ns for file in files]
    assert_identical(run(), cold)
    assert [file.stat().st_mtime_ns for file in cache()] == written
    sound = files[0].read_bytes()
    files[0].write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))
    files[1].write_bytes(b"")
    assert_identical(run(), cold)
    assert files[0].read_bytes() == sound
    monkeypatch.setattr(frozen, "recurs", lambda images: False)
    assert_identical(run(), cold)


@pytest.mark.parametrize(
    "changed",
    ["data.augment.jitter=true", "data.augment.scale=[0.5, 2]", "drift.appearance.start=1"],
)
def test_images_that_never_come_again_are_not_kept(changed, run_tiny, cache):
    run_tiny(*FROZEN, "tasks={sal: active}", changed.replace("start=1", "end=1"))
    assert len(cache()) == 2 + 4


def test_other_weights_have_a_cache_of_their_own_and_a_full_disk_none(
    run_tiny, cache, monkeypatch, assert_identical
):
    first, _ = run_tiny(*FROZEN), run_tiny(*FROZEN, "seed=1")
    assert len({file.parent for file in cache()}) == 2
    for file in cache():
        file.unlink()
    monkeypatch.setattr(features, "SPARE_BYTES", float("inf"))
    assert_identical(run_tiny(*FROZEN), first)
    assert not cache()


@torch.no_grad()
def test_the_adapter_reads_timms_own_patch_tokens(tmp_path):
    vit = timm.create_model("test_vit", img_size=32).eval()
    torch.nn.init.normal_(vit.norm.weight)
    torch.save(vit.state_dict(), tmp_path / "vit.pt")
    vit = timm.create_model(
        "test_vit",
        True,
        pretrained_cfg_overlay={"file": tmp_path / "vit.pt"},
        dynamic_img_size=True,
    )
    settings = ModelSettings(encoder="test_vit", weights=tmp_path / "vit.pt", frozen=True, zoom=2)
    encoder = initial_network(settings, (16, 24), 0, 0, 1, 1).encoder
    images, body = torch.randn(2, 3, 16, 24), encoder.backbone.body
    enlarged = F.interpolate(images, (32, 48), mode="bilinear") * body.gain + body.offset
    tokens = F.layer_norm(vit.eval().forward_features(enlarged)[:, 1:], (64,))
    (found,) = encoder.backbone(images)
    torch.testing.assert_close(found.flatten(2).mT, tokens, atol=2e-3, rtol=1e-3)
    assert encoder.strides == [2, 4, 8]


def test_only_the_adapter_travels_and_a_saved_model_is_whole(run_tiny, tmp_path):
    settings = ["method.name=fedavg-encoder", "tasks={sal: active}", "model.adapter_width=8"]
    results = run_tiny(*FROZEN, *settings, out=tmp_path)
    adapters = sum(8 * channels + 8 + 8 * 8 + 8 for channels in (64, 128))
    stem = 3 * 8 * 16 + 8
    assert results.rounds.bytes_up.tolist() == [4 * (adapters + stem)] * 3
    model = fedtap.load_model(tmp_path / f"models/{results.runs.run_id[0]}/client-0.safetensors")
    start = initial_network(ModelSettings(frozen=True, adapter_width=8), (16, 16), 0, 0, 1, 2)
    torch.testing.assert_close(*(n.encoder.backbone.state_dict() for n in (model.network, start)))
    assert not FlatWeights(model.network)["encoder"].equal(FlatWeights(start)["encoder"])
    assert model([np.zeros((19, 21, 3), np.uint8)]).shape == (1, 2, 19, 21)
