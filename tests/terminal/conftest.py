from contextlib import ExitStack

import pytest

from tests.support.tmux import Tmux
from tests.support.world import CODEMELD


class Terminal(Tmux):
    def ready(self):
        self.wait_for(" · sandbox ")
        return self

    def asked(self, title):
        """The screen, once this prompt can be answered."""
        return self.wait_for(lambda screen: "Press a key" in screen.partition(f"┃ {title}")[2])

    def answer(self, title, key):
        screen = self.asked(title)
        self.press(key)
        return screen

    def finished(self, text):
        """All that was shown, once it has this text and the turn is over."""
        return self.wait_for(lambda shown: text in shown and "interrupts" not in shown, scrollback=True)

    def draft(self):
        return self.screen().split("─\n")[-2].rpartition("\n")[0]


@pytest.fixture
def terminal(world):
    with ExitStack() as stack:

        def start(*arguments, env=(), program=(CODEMELD,), **size):
            variables = [f"{name}={value}" for name, value in dict(env).items()]
            command = ["env", *variables, *program, *arguments]
            started = stack.enter_context(Terminal(command, cwd=world.root, env=world.env, **size))
            stack.callback(check, started)
            return started

        def check(started):
            shown = started.screen(scrollback=True)
            assert "codemeld/terminal/" not in shown and "never retrieved" not in shown, shown

        yield start
    assert not (world.home / "errors.log").exists(), (world.home / "errors.log").read_text()


@pytest.fixture
def chat(terminal):
    return terminal().ready()


@pytest.fixture
def editor(world):
    """Makes $EDITOR a shell script."""

    def use(script):
        path = world.folder / "my editor"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return {"EDITOR": f"'{path}'"}

    return use
