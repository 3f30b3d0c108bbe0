-- A claimed conversation gets a later time, so that it is due again if its worker fails or dies.
redis.set_repl(redis.REPL_NONE) -- Not worth an fsync: after a restart it is merely due sooner.
local awake = KEYS[1]
local until_time, claimed_time, room = unpack(ARGV)

local roots = redis.call('ZRANGEBYSCORE', awake, '-inf', until_time, 'LIMIT', 0, room)
for _, root in ipairs(roots) do
  -- A full Redis lets a script go on if its first write frees memory, and needs archiving most of all.
  redis.call('ZREM', awake, root)
  redis.call('ZADD', awake, claimed_time, root)
end
return roots
