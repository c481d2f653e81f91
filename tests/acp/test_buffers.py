import pytest

from tests.support.model import bash, call, edit, read

SAVED = b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n"


@pytest.fixture
async def editor(editor):
    await editor.agent.set_session_mode(editor.session, "auto-edits")
    return editor


@pytest.mark.parametrize("saved", [SAVED, b"caf\xe9\ntwo\r\nmixed\rend"])
async def test_a_file_with_no_unsaved_changes_is_written_to_disk_byte_for_byte(world, editor, saved):
    path = world.write("a.py", saved)
    await editor.turn(edit("a.py", "two", "2"))
    assert path.read_bytes() == saved.replace(b"two", b"2") and not editor.written


async def test_unsaved_text_is_read_and_searched_but_saved_only_with_leave(world, editor):
    path = world.write("a.py", SAVED)
    editor.buffers["a.py"] = "typed\ntwo\nthree\n"
    await editor.turn(read("a.py"), call("grep", pattern="typed"), edit("a.py", "two", "2"), answers=["deny"])
    seen, found, refused = world.model.results()
    assert "typed" in seen and "a.py" in found and "unsaved changes" in refused
    assert path.read_bytes() == SAVED and not editor.written

    await editor.turn(edit("a.py", "two", "2"), answers=["save"])
    assert path.read_bytes() == b"\xef\xbb\xbftyped\r\n2\r\nthree\r\n"
    await editor.turn(text="/undo", answers=["undo"])
    assert path.read_bytes() == b"\xef\xbb\xbftyped\r\ntwo\r\nthree\r\n"


async def test_what_is_typed_while_the_question_is_open_is_kept(world, editor):
    async def type_then_agree():
        editor.buffers["a.py"] = "more\n" + editor.buffers["a.py"]
        return "save"

    world.write("a.py", "one\ntwo\nthree\n")
    editor.buffers["a.py"] = "typed\ntwo\nthree\n"
    await editor.turn(edit("a.py", "three", "3"), answers=[type_then_agree])
    assert world.read("a.py") == "more\ntyped\ntwo\n3\n"


async def test_a_buffer_that_has_yet_to_reload_is_not_taken_for_the_users_work(world, editor):
    world.write("a.py", "one\ntwo\n")
    editor.buffers["a.py"] = "one\ntwo\n"
    await editor.turn(edit("a.py", "one", "1"), edit("a.py", "two", "2"))
    assert world.read("a.py") == "1\n2\n" and not editor.asked


async def test_a_save_is_offered_before_a_command(world, editor):
    world.write("a.py", "old\n")
    editor.buffers["a.py"] = "typed\n"
    await editor.turn(read("a.py"), bash("cat a.py"), answers=["save"])
    assert world.model.results()[1] == "typed" and editor.asked[0][0].title.startswith("Save 1 buffer")


async def test_a_client_is_asked_only_for_what_it_offers(world, launch):
    world.write("a.py", "one\n")
    for reads, text in ((True, "one\n"), (False, "1\n")):
        editor = await launch(reads=reads, writes=False)
        editor.buffers["a.py"] = "one\ntyped\n"
        await editor.turn(edit("a.py", "one", "1"), answers=["accept"])
        assert world.read("a.py") == text and not editor.written
