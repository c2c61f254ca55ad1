import gc

import pytest
import torch


@pytest.mark.parametrize("name", ["tiny", "staged"])
def test_a_run_leaves_no_tensor_to_the_garbage_collector(name, run_tiny, request):
    """fedtap's processes collect rarely, so a cycle would pile up checkpoints or whole clients."""
    scenario = request.getfixturevalue(name)
    run_tiny(scenario=scenario)  # imports leave cycles of their own
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        run_tiny("execution.checkpoint_every=2", scenario=scenario)
        gc.collect()
        assert not [found.shape for found in gc.garbage if type(found) is torch.Tensor]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
