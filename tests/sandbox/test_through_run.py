"""The sandbox as the model meets it, through `codemeld run`."""

import subprocess

import pytest

from tests.sandbox.host import on_host
from tests.support.model import bash, write
from tests.support.world import CODEMELD


def run_on(world, traits, *steps, mode="auto-edits"):
    world.model.script(*steps)
    command = on_host(("root", *traits), CODEMELD, "run", "--mode", mode, "Do it.")
    return subprocess.run(command, cwd=world.root, env=world.env, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("traits", [[], ["no-namespaces"]])
def test_auto_edits(world, traits):
    world.write(".gitignore", ".env\n")
    world.write("sub/.env", "KEY=hidden-value\n")
    world.write("lib/code.py", "")
    world.env["PYTHONPATH"] = str(world.write(".venv/site-packages/module.py", "").parent)
    world.commit_all()
    done = run_on(
        world,
        traits,
        bash("touch new && mkdir build && git add -A && git commit -qm New"),
        bash("python -c \"print(open('sub/' + '.' + 'env').read())\""),
        bash(f"python -c \"open('{world.user_home}/new', 'w')\""),
        bash("python -c \"open('lib/' + '.envrc', 'w')\""),
        bash("python -c \"open('.venv/site-' + 'packages/module.py', 'w')\""),
        write("after.txt", "text"),
    )
    assert done.returncode == 0, done.stderr
    _, blocked, outside, protected, own_code, _ = world.model.results()
    assert "The sandbox hides sub/.env" in blocked and "hidden-value" not in world.model.heard()
    assert "is outside it" in outside
    assert "lib/.envrc.set-aside" in protected
    assert "read-only, because other programs run it" in own_code
    preview = world.codemeld("rewind").stdout
    assert "new" in preview and ".codemeld" not in preview
    assert world.git("log", "-1", "--format=%s") == "New\n"
    assert sorted(path.name for path in world.root.glob(".*")) == [".git", ".gitignore", ".venv"]
    assert not list((world.folder / "tmp").iterdir())


@pytest.mark.parametrize("traits", [[], ["no-namespaces"], ["no-namespaces", "no-broker"]])
def test_plan(world, traits):
    done = run_on(world, traits, bash("python -c \"open('new', 'w')\""), mode="plan")
    assert done.returncode == 0, done.stderr
    assert "Plan is read-only" in world.model.results()[0]
    assert not list(world.root.iterdir())


@pytest.mark.parametrize("traits", [["no-landlock"], ["no-namespaces", "no-broker"]])
def test_auto_edits_asks_where_it_cannot_be_confined(world, traits):
    done = run_on(world, traits, bash("touch new"))
    assert done.returncode == 3 and "unavailable" in done.stderr
    assert not list(world.root.iterdir())
