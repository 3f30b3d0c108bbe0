"""What the processes of a `ForkingDeployment` find imported."""

import storystate.api.server
import storystate.cli
import storystate_workers.agents
import storystate_workers.background
import storystate_workers.operations
from storystate.discovery import modules_in

for package in (
    storystate.cli,
    storystate.api.routes,
    storystate_workers.agents,
    storystate_workers.background,
    storystate_workers.operations,
):
    modules_in(package)
