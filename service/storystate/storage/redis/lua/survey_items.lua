-- needs: agenda
-- Renews and releases a worker's leases, lines up what is due, and names tenants whose lines are not empty.
local renewed = tonumber(ARGV[3])
-- Only a worker of an earlier release needs an item to come due again from a line.
local LINE_SECONDS = 600
local NAMED_TENANTS = 100

for i = 4, 3 + renewed do
  if redis.call('ZSCORE', AGENDA, ARGV[i]) == redis.call('ZSCORE', LEASES, ARGV[i]) then
    postpone(ARGV[i], lease)
  end
  hold(ARGV[i])
end
for i = 4 + renewed, #ARGV do
  redis.call('ZREM', LEASES, ARGV[i])
end

local due = redis.call('ZRANGEBYSCORE', AGENDA, '-inf', now, 'LIMIT', 0, BATCH)
for place, item in ipairs(due) do
  local tenant, seconds = cjson.decode(item)[1], LINE_SECONDS + place / 1e6
  postpone(item, seconds)
  redis.call('ZADD', line_of(tenant), now + seconds, item)
  redis.call('SADD', WAITING, tenant)
end
return { redis.call('SRANDMEMBER', WAITING, NAMED_TENANTS), #due == BATCH and 1 or 0 }
