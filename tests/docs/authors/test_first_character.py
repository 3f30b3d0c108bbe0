import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness.processes import PATIENCE, STORYSTATE, environment

pytestmark = pytest.mark.long

BLOCK = re.compile(r"([^\n]*)\n\n```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def test_the_guide_works_as_written(author, provider, tmp_path):
    shutil.copy("docs/authors/wren.json", tmp_path)
    settings, printed = environment(url=author.url, key=author.key), ""
    for lead, language, block in BLOCK.findall(Path("docs/authors/first-character.md").read_text()):
        if saved := re.search(r"Save this as `(.+)`:", lead):
            (tmp_path / saved[1]).parent.mkdir(exist_ok=True)
            (tmp_path / saved[1]).write_text(block)
        elif added := re.search(r"Add this to `agents` in `(.+)`", lead):
            config = json.loads((tmp_path / added[1]).read_text())
            config["agents"].append(json.loads(block))
            (tmp_path / added[1]).write_text(json.dumps(config))
        elif language == "sh":
            command = [STORYSTATE, *shlex.split(block.removeprefix("storystate "))]
            done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True, timeout=PATIENCE)
            printed = done.stdout + done.stderr
            assert (done.returncode, "warning" in printed) == (0, False), printed
        else:
            assert [line for line in block.splitlines() if line not in printed] == [], printed

    chat = author.conversation("wren")
    provider.script("Mind your head.")
    chat.post("/chat/completions", {"messages": [{"role": "user", "content": "Lead on."}]})
    assert (chat.stat("coins"), chat.stat("oil")) == (10, 1)
