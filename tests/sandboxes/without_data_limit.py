"""An engine's parent, as it runs on a kernel that does not count `mprotect` against `RLIMIT_DATA`."""

import sys

from storystate_workers.sandboxes import confinement, parent

confinement.memory_in_use = dict
parent.main(*sys.argv[1:])
