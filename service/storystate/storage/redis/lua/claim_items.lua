-- A claimed item stays on its agenda, due again when its lease ends, in case its worker fails or dies. A commit may
-- give it another time meanwhile. That time stands, but no second worker gets the item while the lease lasts.
redis.set_repl(redis.REPL_NONE) -- Not worth an fsync: after a restart the item is due, or its worker renews the lease.
local agenda, leases = unpack(KEYS)
local now, lease, room, renewed = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local ASK_AGAIN_SECONDS = 0.25

local function hold(item)
  redis.call('ZADD', leases, now + lease, item)
end

local function postpone(item, seconds)
  redis.call('ZADD', agenda, 'XX', now + seconds, item)
end

-- First, because a full Redis lets a script go on if its first write frees memory.
redis.call('ZREMRANGEBYSCORE', leases, '-inf', now)
for i = 5, 4 + renewed do
  if redis.call('ZSCORE', agenda, ARGV[i]) == redis.call('ZSCORE', leases, ARGV[i]) then
    postpone(ARGV[i], lease)
  end
  hold(ARGV[i])
end
for i = 5 + renewed, #ARGV do
  redis.call('ZREM', leases, ARGV[i])
end

local claimed = {}
while #claimed < room do
  local item = redis.call('ZRANGEBYSCORE', agenda, '-inf', now, 'LIMIT', 0, 1)[1]
  if not item then
    break
  elseif redis.call('ZSCORE', leases, item) then
    postpone(item, ASK_AGAIN_SECONDS)
  else
    postpone(item, lease)
    hold(item)
    claimed[#claimed + 1] = item
  end
end
return claimed
