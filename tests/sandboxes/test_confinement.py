import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from storystate_workers.sandboxes import seccomp

pytestmark = pytest.mark.skipif(seccomp.native_program() is None, reason="needs seccomp")


def attempts(mode):
    with tempfile.NamedTemporaryFile() as canary, socket.create_server(("127.0.0.1", 0)) as listener:
        Path(canary.name).chmod(0o666)
        port = listener.getsockname()[1]
        command = [sys.executable, Path(__file__).with_name("escaped.py"), canary.name, str(port), mode]
        return json.loads(subprocess.run(command, capture_output=True, check=True, timeout=60).stdout)


def test_every_attempt_succeeds_without_confinement():
    assert [name for name, succeeded in attempts("unconfined").items() if not succeeded] == []


@pytest.mark.parametrize("user", ["not root", "same user"])
def test_code_that_escapes_its_engine_can_do_nothing(user):
    assert [name for name, succeeded in attempts(user).items() if succeeded] == []


@pytest.mark.parametrize(("mode", "said"), [("refuse", "refuses untrusted code"), ("allow", "runs unconfined")])
def test_a_host_without_seccomp_refuses_code_unless_it_is_allowed(mode, said):
    command = [sys.executable, Path(__file__).with_name("without_seccomp.py"), mode]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert said in done.stderr
    assert done.stdout == ("1\n" if mode == "allow" else "")
