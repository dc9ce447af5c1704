import pytest


@pytest.fixture
def forked_workers():
    """These tests are about the worker itself, so it starts as it does for users."""
