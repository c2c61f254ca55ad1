import gc

import pytest
import torch


@pytest.mark.parametrize("scenario", [[]])
def test_a_run_leaves_no_tensor_to_the_garbage_collector(scenario, run_tiny):
    """fedtap's processes collect rarely, so a cycle would pile up checkpoints or whole clients."""
    run_tiny(*scenario, "rounds=6")  # imports leave cycles of their own
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        run_tiny(*scenario, "rounds=6", "execution.checkpoint_every=2")
        gc.collect()
        assert not [found.shape for found in gc.garbage if type(found) is torch.Tensor]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
