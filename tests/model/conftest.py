import pytest

from tests.threads import on_threads


@pytest.fixture(autouse=True)
def _three_threads():
    with on_threads(3):
        yield
