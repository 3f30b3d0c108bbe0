-- An item stays on its agenda until a commit removes it. Once due, it waits in its tenant's line, so that a backlog
-- hides no other tenant's items. Then a worker leases it.
--
-- Both a line and a lease put the item's time off, and note that time. So it is due again if its worker dies, and a
-- time that differs from the noted one was set by a commit, and stands.
redis.set_repl(redis.REPL_NONE) -- Not worth an fsync: after a restart the item is due, or its worker renews the lease.
local AGENDA, LEASES, WAITING = unpack(KEYS)
local now, lease = tonumber(ARGV[1]), tonumber(ARGV[2])
-- Items that one script goes through.
local BATCH = 250

local function line_of(tenant)
  return WAITING .. tenant
end

local function hold(item)
  redis.call('ZADD', LEASES, now + lease, item)
end

local function postpone(item, seconds)
  redis.call('ZADD', AGENDA, 'XX', now + seconds, item)
end

-- First, because a full Redis lets a script go on if its first write frees memory.
redis.call('ZREMRANGEBYSCORE', LEASES, '-inf', now)
