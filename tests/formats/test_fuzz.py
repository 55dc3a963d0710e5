"""The fuzzer's checks on damaged seeds, and on what it has found."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.messages import damaged
from tests.fuzz import TARGETS


@pytest.mark.parametrize("target", TARGETS)
@given(st.data())
def test_damaged_seeds(target, data):
    check, seeds = TARGETS[target]
    check(data.draw(st.sampled_from(seeds).flatmap(damaged)))
