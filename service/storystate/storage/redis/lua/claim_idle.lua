-- A claimed conversation gets a later time, so that it is due again if its worker fails or dies.
redis.set_repl(redis.REPL_NONE) -- Not worth an fsync: after a restart it is merely due sooner.
local awake = KEYS[1]
local root, until_time, claimed_time = unpack(ARGV)

local since = redis.call('ZSCORE', awake, root)
if not since or tonumber(since) > tonumber(until_time) then
  return 0
end
-- A full Redis lets a script go on if its first write frees memory, and needs archiving most of all.
redis.call('ZREM', awake, root)
redis.call('ZADD', awake, claimed_time, root)
return 1
