import pytest

from tests.editors.vscode.workbench import open_workbench


@pytest.fixture(scope="package")
def window(tmp_path_factory):
    with open_workbench(tmp_path_factory.mktemp("vscode")) as workbench:
        workbench.trust()
        yield workbench


@pytest.fixture
def code(window, tmp_path):
    """The one window, with a new chat. What it showed last is kept in the test's temporary folder."""
    window.new_chat()
    yield window
    window.page.screenshot(path=tmp_path / "screen.png")
    window.tidy()
    log = window.world.home / "errors.log"
    assert not log.exists(), log.read_text()
