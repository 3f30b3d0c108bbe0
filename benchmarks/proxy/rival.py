"""LiteLLM's proxy, in an environment of its own, set up to be as quick as it can and to reach nothing but loopback."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.proxy.provider import PACED_MODEL
from tests.harness.processes import Process, environment, free_port, status_of, wait_until
from tests.harness.provider import MODEL

VERSION = "1.108.22"
KEY = "sk-benchmark-7c1e0b5a94d3f2861e0b5a94"
TOOLS = Path(__file__).parents[2] / ".tools"
# It would otherwise download these.
BUNDLED = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
ENVIRONMENT = {f"LITELLM_LOCAL_{name}": "True" for name in BUNDLED} | {
    "LITELLM_TELEMETRY_DISABLED": "True",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
}


@contextmanager
def litellm(folder: Path, provider_url: str) -> Iterator[tuple[Process, str]]:
    """With a key, and without a database, a cache, callbacks or a log of requests."""
    reached = {"api_base": provider_url, "api_key": "none"}
    config = {
        "model_list": [
            {"model_name": model, "litellm_params": {"model": f"openai/{model}", **reached}}
            for model in (MODEL, PACED_MODEL)
        ],
        "general_settings": {"master_key": KEY, "disable_spend_logs": True, "disable_spend_updates": True},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    (folder / "logging.json").write_text(json.dumps({"version": 1}))
    port = free_port()
    command = [_installed(), "--host", "127.0.0.1", "--port", str(port), "--keepalive_timeout", "600"]
    command += ["--config", "litellm.yaml", "--log_config", "logging.json"]
    process = Process(command, folder / "litellm.log", environment(**ENVIRONMENT), cwd=folder)
    try:
        wait_until(lambda: status_of(f"http://127.0.0.1:{port}/health/liveliness"), "LiteLLM", 180)
        yield process, f"http://127.0.0.1:{port}/v1"
    finally:
        process.stop()


def _installed() -> Path:
    uv, home = TOOLS / "bin/uv", TOOLS / f"litellm-{VERSION}"
    if not (home / "bin/litellm").exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, home], check=True)
        subprocess.run([uv, "pip", "install", "--quiet", "--python", home, f"litellm[proxy]=={VERSION}"], check=True)
    return home / "bin/litellm"
