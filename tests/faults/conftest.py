from contextlib import ExitStack, closing

import pytest

from tests.faults.rig import Node


@pytest.fixture
def node(bench):
    """Makes nodes of the bench's lab, and ends them."""
    with ExitStack() as stack:
        yield lambda *name, **env: stack.enter_context(closing(Node(bench, *name, env=env)))
