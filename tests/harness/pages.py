"""Running the examples in the docs."""

import re
import subprocess
from pathlib import Path

from tests.harness.processes import PATIENCE, STORYSTATE, environment


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", Path(page).read_text(), re.MULTILINE | re.DOTALL)


def run_shell_examples(page, cwd=None, **variables):
    """Run a page's `sh` blocks as one script. What follows `# → ` must be in the output of the lines before it."""
    steps = re.split(r"^# → (.*)\n", "".join(code_blocks(page, "sh")), flags=re.MULTILINE)
    commands, expected = steps[::2], steps[1::2]
    assert expected, f"{page} shows no results"
    env = environment(**variables)
    env["PATH"] = f"{Path(STORYSTATE).parent}:{env['PATH']}"
    script = "printf '\\0'\n".join(commands)
    run = subprocess.run(["bash", "-euc", script], cwd=cwd, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert run.returncode == 0, run.stdout + run.stderr
    for command, output, wanted in zip(commands, run.stdout.split("\0"), expected, strict=False):
        assert wanted in output, command
