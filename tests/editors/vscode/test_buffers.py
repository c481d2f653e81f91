"""Unsaved text, saving, selections, diagnostics and problems."""

import pytest
from playwright.sync_api import expect

from tests.support.model import bash, call, edit, read

pytestmark = pytest.mark.xdist_group("vscode")

UNTIDY = '{"a":1,   \n"b":[2,3],\n"c":4}'  # each of the on-save actions would change it


def test_the_model_reads_and_edits_unsaved_text_as_one_undo_step(code):
    code.open("unsaved.txt", "first\nsecond\nthird\n")
    code.type("🙂 only in the buffer ")
    code.begin(
        read("unsaved.txt"), [edit("unsaved.txt", "first", "1st"), edit("unsaved.txt", "third", "3rd")]
    )
    expect(code.card).to_be_visible()
    assert "🙂 only in the buffer first" in code.model.results()[0]
    code.choose("Accept all")
    code.finish()

    code.shows("🙂 only in the buffer 1st")
    assert code.world.read("unsaved.txt") == "first\nsecond\nthird\n"
    code.line("3rd").click()
    code.keys("Control+z", "Control+s")
    code.saved("unsaved.txt", "🙂 only in the buffer first\nsecond\nthird\n")


def test_an_edit_to_a_clean_file_keeps_its_other_bytes_and_is_one_undo_step(code):
    mixed = UNTIDY.replace("\n", "\r\n", 1)
    code.open("behind.json", mixed)
    code.open("front.json", mixed)
    code.switch_mode("auto-edits")
    code.turn([edit(name, old, new) for name in ("behind.json", "front.json") for old, new in ["17", "48"]])
    for name in ("behind.json", "front.json"):
        assert code.world.read(name) == mixed.replace("1", "7").replace("4", "8")

    code.line('"c":8').click()
    expect(code.page.locator(".tab.dirty")).to_have_count(0)
    code.keys("Control+z")
    code.shows('"a":1')
    code.shows('"c":4')


def test_saving_before_a_command_runs_no_formatter_and_the_buffer_follows_the_command(code):
    for name in ("back.json", "active.json"):
        code.open(name, UNTIDY)
        code.type("  ")
    code.switch_mode("auto-edits")
    code.begin(bash("cp back.json back.copy; cp active.json active.copy; echo '[99]' > active.json"))
    code.choose("Save, then run")
    code.finish()

    assert code.world.read("back.copy") == code.world.read("active.copy") == "  " + UNTIDY
    code.shows("[99]")
    code.open("back.json")
    code.shows('"b":[2,3]')
    expect(code.page.locator(".tab.dirty")).to_have_count(0)


def test_a_buffer_whose_file_has_changed_is_not_saved_and_nothing_is_asked(code):
    code.open("contested.txt", "old\n")
    code.type("mine ")
    expect(code.page.locator(".tab.dirty")).to_have_count(1)
    code.switch_mode("auto-edits")
    code.world.write("contested.txt", "somebody else's\n")
    code.begin(bash("cat contested.txt"))
    code.choose("Save, then run")
    code.finish()

    assert "did not save contested.txt" in code.model.results()[-1]
    assert code.world.read("contested.txt") == "somebody else's\n"
    expect(code.toasts.locator(".notification-toast")).to_have_count(0)


def test_the_selection_and_its_problems_travel_with_the_question(code):
    code.open("asked.json", '{\n"ignored": 1,\n"selected": oops\n}\n')
    expect(code.editor.locator(".squiggly-error")).to_have_count(1)
    code.line("selected").click()
    code.keys("Home", "Shift+End")
    code.command("codemeld: Ask About the Selection")
    expect(code.chat.get_by_role("button", name="asked.json:3")).to_be_visible()
    expect(code.draft).to_be_focused()
    code.line("ignored").click()
    code.keys("End", "Enter")

    code.turn(prompt="What is this?")
    assert '"selected": oops' in code.model.heard()
    assert "ignored" not in code.model.heard()
    assert "Value expected" in code.model.heard()
    expect(code.chat.get_by_role("button", name="asked.json:3")).to_have_count(0)


def test_a_file_is_attached_and_the_last_message_is_recalled(code):
    code.open("attached.txt", "the attached file\n")
    code.command("codemeld: Attach File to the Chat")
    expect(code.chat.get_by_role("button", name="attached.txt")).to_be_visible()
    code.turn(prompt="Read this.")
    assert "the attached file" in code.model.heard()
    code.draft.press("ArrowUp")
    expect(code.draft).to_have_value("Read this.")


def test_a_quick_fix_sends_the_diagnostic(code):
    code.open("broken.json", '{\n"a": oops\n}\n')
    expect(code.editor.locator(".squiggly-error")).to_have_count(1)
    code.expect_model(edit("broken.json", "oops", "1"))
    code.line("oops").click()
    code.keys("End", "ArrowLeft", "Control+.")
    expect(code.page.locator(".action-widget").first).to_contain_text("Fix with codemeld")
    code.keys("Enter")

    expect(code.card).to_be_visible()
    assert "broken.json:2: error: Value expected" in code.model.heard()
    code.choose("Accept all")
    code.finish()
    expect(code.editor.locator(".squiggly-error")).to_have_count(0)


def test_the_model_asks_the_language_server(code):
    code.open("theme.css", ":root {\n  --accent: red;\n}\na {\n  color: var(--accent);\n  colr: blue;\n}\n")
    expect(code.editor.locator(".squiggly-warning")).to_have_count(1)
    place = {"path": "theme.css", "line": 5, "symbol": "--accent"}
    code.turn([call("editor", query=query, **place) for query in ("diagnostics", "definition", "references")])

    diagnostics, definition, references = code.model.results()
    assert "theme.css:6: warning: Unknown property: 'colr'" in diagnostics
    assert definition == "theme.css:2: --accent: red;"
    assert "theme.css:5: color: var(--accent);" in references


def test_a_commands_complaints_are_problems_until_it_passes(code):
    code.world.write("bad.c", "int main(void) {\n  return missing;\n}\n")
    code.switch_mode("auto-edits")
    code.turn(bash("cc -fsyntax-only bad.c"))
    code.command("Problems: Focus on Problems View")
    problems = code.page.locator(".markers-panel")
    problems.get_by_text("undeclared (first use").click()
    code.shows("return missing")
    expect(code.page.locator(".statusbar")).to_contain_text("Ln 2, Col 10")

    code.turn(edit("bad.c", "missing", "0"), bash("cc -fsyntax-only bad.c"))
    expect(problems).to_contain_text("No problems")
