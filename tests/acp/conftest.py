import pytest

from tests.acp.editor import Editor


@pytest.fixture
async def launch(world):
    """Starts `codemeld acp`, with a new session unless told otherwise."""
    editors = []

    async def start(*, session=True, **options):
        editors.append(editor := Editor(world))
        await editor.start(**options)
        if session:
            await editor.new()
        return editor

    yield start
    for editor in editors:
        await editor.stop()
    assert not (world.home / "errors.log").exists(), (world.home / "errors.log").read_text()


@pytest.fixture
async def editor(launch):
    return await launch()
