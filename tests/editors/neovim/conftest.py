import re

import pytest

from tests.editors.neovim.driver import PROGRAMS, Neovim


@pytest.fixture(params=PROGRAMS)
def program(request):
    return PROGRAMS[request.param]


@pytest.fixture
def vim(world, program):
    started = Neovim(world, program)
    yield started
    try:
        if not started.exited:
            started.keys("<Esc><Esc>")
            assert not re.search(r"traceback|\bE\d+:|[Ee]rror (in|executing)", started.messages())
    finally:
        started.close()
    assert not (world.home / "errors.log").exists(), (world.home / "errors.log").read_text()
