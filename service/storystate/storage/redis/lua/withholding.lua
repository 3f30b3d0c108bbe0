-- needs: lanes
-- Goes ahead of finish.lua or check.lua, for an answer that must wait for replicas or other partitions.
is_withheld = true
