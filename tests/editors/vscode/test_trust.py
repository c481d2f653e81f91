"""What a cloned project can make the extension do, and a server that does not start."""

import json
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.editors.vscode.workbench import Workbench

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
