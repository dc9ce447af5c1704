import pytest


@pytest.fixture
def copied_tables():
    """These tests are about the store itself, so each new one is migrated as it is for users."""
