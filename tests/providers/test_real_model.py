"""A real model on a real server. Not in the default run: see CONTRIBUTING.md."""

import json
import os

import pytest


@pytest.mark.real_model
@pytest.mark.timeout(1800)
def test_a_real_model_reads_a_file(world):
    url = os.environ.get("LLAMA_URL", "http://127.0.0.1:8080/v1")
    world.settings_file.write_text(f"provider:\n  llama.cpp: {{base_url: '{url}'}}\n")
    listed = world.codemeld("models", "llama.cpp")
    assert listed.returncode == 0, listed.stderr
    world.write("notes.txt", "The launch is on Tuesday.\n")
    prompt = 'Call read_file with the arguments {"path": "notes.txt"}.'
    with world.spawn("run", "--json", "--mode", "plan", "--model", listed.stdout.split()[0], prompt) as run:
        # A small model cannot be relied on to stop, so the test ends with the first result.
        events = map(json.loads, run.stdout)
        result = next((event for event in events if event["type"] == "tool_end"), None)
        run.terminate()
    assert result and "Tuesday" in result["output"], world.stored()
    assert world.stored("assistant")[0]["usage"]["input"] > 0
