import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEDTAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if "FEDTAP_TEST_DATA" not in os.environ:
        pytest.skip("FEDTAP_TEST_DATA is not set")
    return Path(os.environ["FEDTAP_TEST_DATA"]).resolve()
