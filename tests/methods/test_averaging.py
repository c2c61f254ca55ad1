import pytest
import torch

from fedtap.models.batch_norm import statistics


def test_fedavg_moves_both_parts_by_the_mean_update(toy_server, uploads):
    server = toy_server("fedavg", ["a", "b", "b"])
    sent = server.aggregate(1, uploads(encoder=[[2, 0], [0, 4]], decoder=[[2] * 4, [4] * 4]))
    for message in (sent[0], sent[1], server.welcome(2)):
        assert message["encoder"].tolist() == [2, 3]
        assert message["decoder"].tolist() == [4] * 4


def test_decoders_can_be_averaged_per_task(toy_server, uploads):
    server = toy_server("fedavg", ["a", "b", "b"], decoder="per-task")
    sent = server.aggregate(1, uploads(encoder=[[0, 0]] * 3, decoder=[[1] * 4, [2] * 4, [4] * 4]))
    assert [message["decoder"][0] for message in sent.values()] == [2, 4, 4]


def test_fedprox_pulls_the_shared_parts_back_to_the_rounds_start(by_hand):
    run = by_hand("fedprox", "method.mu=0.5")
    run.open(0)
    client = run.clients[0]
    encoder, decoder = (client.learner.weights[part] for part in ("encoder", "decoder"))
    client.start = {"encoder": encoder.clone(), "decoder": decoder.clone()}
    encoder[0] += 3
    decoder[1] -= 4
    value, gradient = run.penalty(0)
    assert value == pytest.approx(0.5 / 2 * 25)
    assert gradient["encoder"][:2].tolist() == pytest.approx([1.5, 0])
    assert gradient["decoder"][:2].tolist() == pytest.approx([0, -2])
    assert not gradient["head"].any()


def test_fedprox_is_fedavg_at_zero_and_moves_less_above(by_hand):
    def update(*settings):
        run = by_hand(*settings, "train.samples_per_round=16")
        run.play(0)
        return run.uploads[0]["encoder"]

    plain = update("fedavg")
    assert torch.equal(update("fedprox", "method.mu=0"), plain)
    assert update("fedprox", "method.mu=100").norm() < plain.norm() / 2


def test_ditto_pulls_the_personal_encoder_to_the_global_one(by_hand):
    run = by_hand("ditto", "method.strength=0.5")
    run.open(0)
    client = run.clients[0]
    client.start = {"encoder": client.learner.weights["encoder"].clone()}
    client.scored.weights["encoder"][0] += 3
    value, gradient = run.penalty(0)
    assert value == pytest.approx(0.5 / 2 * 9)
    assert gradient["encoder"][:2].tolist() == pytest.approx([1.5, 0])
    assert not gradient["decoder"].any()


def test_ditto_without_its_pull_is_fedavg_encoder_beside_local(by_hand):
    def weights(*settings):
        run = by_hand(*settings)
        run.play(0, 2)
        run.play(0, 2)
        return run.clients[0].learner.weights.vector, run.clients[0].scored.weights.vector

    shared, personal = weights("ditto", "method.strength=0")
    assert torch.equal(shared, weights("fedavg-encoder")[0])
    assert torch.equal(personal, weights("local")[0])
    still_shared, pulled = weights("ditto")
    assert torch.equal(still_shared, shared)
    assert not torch.equal(pulled, personal)


def test_a_ditto_newcomer_starts_from_the_global_encoder_and_a_returner_from_its_own(by_hand):
    run = by_hand("ditto")
    run.play(0, 2)
    own = run.clients[0].scored.weights["encoder"].clone()
    run.play(2)
    common = run.open(0, 1, 2)[1]["encoder"]
    assert torch.equal(run.clients[1].scored.weights["encoder"], common)
    assert torch.equal(run.clients[0].learner.weights["encoder"], common)
    assert torch.equal(run.clients[0].scored.weights["encoder"], own)


@pytest.mark.parametrize(
    "name", ["fedavg", "fedavg-encoder", "fedprox", "ditto", "fedta", "fedtap"]
)
def test_the_statistics_that_a_shared_encoder_trains_are_averaged(name, by_hand):
    run = by_hand(name, "model.encoder=test_resnet", "model.pretrained=false")
    run.play(0, 2)
    one, other = (run.uploads[client].statistics["encoder"] for client in (0, 2))
    assert not torch.equal(one, other)
    run.open(0, 1, 2)
    for client in run.clients[:3]:
        torch.testing.assert_close(statistics(client.learner.network.encoder), (one + other) / 2)


def test_frozen_statistics_do_not_travel(by_hand):
    run = by_hand("fedavg-encoder", "model.encoder=resnet18.a1_in1k")
    run.play(0)
    assert not run.uploads[0].statistics
