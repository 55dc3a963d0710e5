import pytest

from lisbridge import clock


@pytest.fixture
def wait(monkeypatch):
    """Moves the lab's clock on by so many hours."""

    def wait(hours):
        before = clock.now
        monkeypatch.setattr(clock, "now", lambda: before() + int(hours * 3600 * clock.SECOND))

    return wait
