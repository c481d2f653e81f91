import pytest

from codemeld.paths.rules import PathRules
from codemeld.settings.store import SettingsStore


@pytest.fixture
def rules(world, monkeypatch):
    monkeypatch.setenv("HOME", str(world.user_home))
    world.settings(
        "blocked_paths: ['~/notes/private', '*.pem', '~/certs/**.crt']\n"
        "unblocked_paths: [.env.test, ~/.ssh/config, kept.pem]"
    )
    world.write(
        ".codemeld/settings.yaml",
        "blocked_paths: [secrets.env, config/keys/, 'data/**/raw', link, /top, '*.{p12,key}']\n",
    )
    world.write("real", "")
    world.write("../user/certs/a/b.crt", "")
    (world.root / "link").symlink_to("real")
    (world.root / "venvs/.env").mkdir(parents=True)
    settings = SettingsStore(world.root, world.home)
    return PathRules(world.root, world.home, settings.layers)


@pytest.mark.parametrize(
    ("name", "blocked"),
    [
        (".env", True),
        ("a/.ENV.local", True),
        ("../.env", True),
        (".env.example", False),
        (".env.test", False),
        (".envrc", False),
        ("venvs/.env/bin/python", False),
        ("venvs/.env", False),
        ("a/secrets.env", True),
        ("a/secrets.env.example", False),
        ("../secrets.env", False),
        ("config/keys/a/b", True),
        ("a/config/keys", False),
        ("data/raw", True),
        ("data/a/b/raw/c", True),
        ("real", True),
        ("top/a", True),
        ("a/top", False),
        ("a/b.key", True),
        ("../user/certs/a/b.crt", True),
        ("../elsewhere/kept.pem", True),
        ("../user/notes/private/a", True),
        ("../user/notes/private2", False),
        ("../user/.ssh/id_ed25519", True),
        ("../user/.ssh/config", False),
        ("../user/.codemeld/global/settings.yaml", True),
        ("../user/.codemeld/skills/a/SKILL.md", False),
        ("/proc/1/task/1/environ", True),
        ("/proc/cpuinfo", False),
    ],
)
def test_what_is_blocked(world, rules, name, blocked):
    assert bool(rules.blocked((world.root / name).resolve())) == blocked


def test_a_wildcard_outside_the_project_is_listed_for_the_sandbox(world, rules):
    assert world.user_home / "certs/a/b.crt" in rules.blocked_locations()
