import resource

import pytest
import torch
from safetensors.torch import load_file

from fedtap.errors import StoreError
from fedtap.federation import tensor_file
from fedtap.results.store import Store


def test_views_of_one_vector_are_written_whole_and_as_readable_as_any_file(tmp_path):
    vector, store = torch.arange(12.0, requires_grad=True), Store(tmp_path)
    tensors = {"turned": vector.view(3, 4).T, "all": vector, "again": vector, "end": vector[8:]}
    tensor_file.write(store, "tensors", tensors)
    torch.testing.assert_close(load_file(tmp_path / "tensors"), tensors, rtol=0, atol=0)
    (tmp_path / "plain").touch()
    assert (tmp_path / "tensors").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_write_that_does_not_fit_keeps_the_old_file_and_leaves_no_other(tmp_path):
    store, limits = Store(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    tensor_file.write(store, "tensors", {"x": torch.ones(1)})
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(StoreError, match=r"File too large.*Make room"):
            tensor_file.write(store, "tensors", {"x": torch.ones(1000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["tensors"]
    assert load_file(tmp_path / "tensors")["x"].tolist() == [1]
