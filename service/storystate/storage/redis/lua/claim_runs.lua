-- A claimed run comes due again when the lease ends, unless its next commit has set another time.
local now, lease, limit = unpack(ARGV)

local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now, 'LIMIT', 0, limit)
for _, member in ipairs(due) do
  redis.call('ZADD', KEYS[1], now + lease, member)
end
return due
