import pytest
from operator_bundles import bundle

from shiftloom.host import open_device


@pytest.fixture(scope="module")
def dev():
    with open_device(bundle()) as device:
        yield device
