"""Puts the console's chart library into every build, so that an install from any source draws its charts."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ChartsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        install = [sys.executable, "-m", "storystate.console.install_charts"]
        # A builder that reaches only a mirror of PyPI still gets a working service.
        if subprocess.run(install, cwd=Path(self.root) / "service").returncode:
            self.app.display_warning("uPlot is left out, so the console will show its charts as tables.")
        build_data["artifacts"].append("service/storystate/console/static/uplot")
