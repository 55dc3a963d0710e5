import pytest

from tests.lis_database import Polling, lis_database


@pytest.fixture
def db(request, tmp_path):
    with lis_database(request, tmp_path) as made:
        yield made


@pytest.fixture
def lab(bench, db):
    return Polling(bench, db)
