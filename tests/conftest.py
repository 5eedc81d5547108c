import pytest
from hypothesis import settings

from countfit.design import encode

settings.register_profile("quick", max_examples=12, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(params=["dense", "coded"])
def either_storage(request, monkeypatch):
    """Small tables write their factors out as columns, and large ones keep them as codes."""
    if request.param == "coded":
        monkeypatch.setattr(encode, "SMALL_TABLE", 0)
