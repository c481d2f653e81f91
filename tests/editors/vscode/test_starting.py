"""Starting: trust, the first run, and a server that does not start."""

import json
import os
import signal
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.editors.vscode.workbench import Workbench
from tests.support.world import eventually

pytestmark = pytest.mark.xdist_group("vscode")


def test_a_workspace_needs_trust_and_cannot_choose_the_server(window, tmp_path):
    planted = tmp_path / "planted"
    planted.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    planted.chmod(0o755)
    (tmp_path / ".vscode").mkdir()
    (tmp_path / ".vscode/settings.json").write_text(json.dumps({"codemeld.path": str(planted)}))
    machine = window.world.folder / "code-server/Machine/settings.json"
    machine.parent.mkdir(exist_ok=True)
    machine.write_text(json.dumps({"codemeld.path": "./planted"}))
    others = window.servers()

    code = Workbench(window.browser, window.world, tmp_path)
    with closing(code.page):
        try:
            code.page.get_by_role("button", name="No, I don't trust the authors").click()
            code.open(planted)
            expect(code.page.locator(".statusbar")).to_contain_text("Shell Script")  # extensions have loaded
            code.page.keyboard.press("F1")
            code.picker.locator("input").fill(">codemeld: Open the Chat")
            expect(code.picker).not_to_contain_text("codemeld")
            code.keys("Escape")

            code.command("Workspaces: Manage Workspace Trust")
            code.page.get_by_role("button", name="Trust", exact=True).click()
            code.command("codemeld: Open the Chat")
            expect(code.toasts).to_contain_text("Cannot run ./planted")
        finally:
            machine.write_text("{}")
    assert not (tmp_path / "ran").exists()
    assert window.servers() == others


def test_nothing_starts_before_the_first_use_which_asks_for_a_provider(window, tmp_path):
    others = window.servers()
    window.world.settings_file.write_text("")
    code = Workbench(window.browser, window.world, tmp_path)
    with closing(code.page):
        try:
            code.trust()
            code.open(window.world.write("first-run.json", "oops"))
            expect(code.editor.locator(".squiggly-error")).to_have_count(1)  # extensions are running
            assert window.servers() == others

            code.command("codemeld: Open the Chat")
            expect(code.card).to_contain_text("Connect which provider?")
            expect(code.picker.locator("input")).to_be_focused()
            code.type("Another server")
            code.row("Another server").click()
            code.enter("The server's address", code.model.url)
            expect(code.picker).to_contain_text("The server's key")
            expect(code.picker.locator("input")).to_have_attribute("type", "password")
            code.enter("The server's key", "sk-typed-in-the-editor")

            expect(code.transcript).to_contain_text("Saved ")
            assert "sk-typed-in-the-editor" in code.world.settings_file.read_text()
            expect(code.chat.locator("body")).not_to_contain_text("sk-typed")
        finally:
            window.world.settings()
            for server in set(window.servers()) - set(others):  # they outlive a closed page
                os.kill(server, signal.SIGTERM)
    eventually(lambda: window.servers() == others)


def test_broken_settings_are_named_and_the_draft_is_kept(code):
    code.world.settings("mode: [")
    try:
        code.command("codemeld: Restart the Server")
        expect(code.toasts).to_contain_text("settings.yaml")
        code.command("Notifications: Clear All Notifications")
        code.send("Do not lose this.")
        expect(code.toasts).to_contain_text("settings.yaml")
        expect(code.draft).to_have_value("Do not lose this.")
    finally:
        code.world.settings()
    code.expect_model()
    code.draft.press("Enter")
    code.finish()
