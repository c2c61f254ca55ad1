import torch

from fedtap.methods import threads, vectors


def test_a_long_sum_has_the_same_bits_on_any_number_of_threads(monkeypatch):
    rows = torch.randn(3, 10_001, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr(vectors, "CACHED", 64)
    monkeypatch.setattr(vectors, "THREADED", 0)
    sums = []
    for count in (1, 4):
        monkeypatch.setattr(threads, "THREADS", count * torch.get_num_threads())
        sums.append(vectors.combine([0.5, -2, 0.25], list(rows)))
    assert torch.equal(*sums)
    torch.testing.assert_close(sums[0], torch.tensor([0.5, -2, 0.25]) @ rows)
