-- A tenant's tickets stand in one line, and the first `cap` of them may run a sandbox. A ticket that its
-- worker stops renewing leaves the line.
redis.set_repl(redis.REPL_NONE) -- Workers put their tickets in line again at each visit.
local line, expiries = unpack(KEYS)
local channel, cap, lease, returned = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local was_crowded, moved = redis.call('ZCARD', line) > cap, 0

local function remove(ticket)
  moved = moved + redis.call('ZREM', line, ticket)
  redis.call('ZREM', expiries, ticket)
end

for _, ticket in ipairs(redis.call('ZRANGEBYSCORE', expiries, '-inf', now)) do
  remove(ticket)
end
for i = 5, 4 + returned do
  remove(ARGV[i])
end
for i = 5 + returned, #ARGV do
  local last = redis.call('ZRANGE', line, -1, -1, 'WITHSCORES')[2] or 0
  moved = moved + redis.call('ZADD', line, 'NX', last + 1, ARGV[i])
  if tonumber(redis.call('ZSCORE', expiries, ARGV[i]) or 0) < now + lease * 0.9 then
    redis.call('ZADD', expiries, now + lease, ARGV[i])
    redis.call('PEXPIRE', line, lease)
    redis.call('PEXPIRE', expiries, lease)
  end
end

local crowded = redis.call('ZCARD', line) > cap
if moved > 0 and (crowded or was_crowded) then
  redis.set_repl(redis.REPL_REPLICA) -- After a failover, a worker may still be listening there.
  redis.call('PUBLISH', channel, line)
end
return { crowded and 1 or 0, redis.call('ZRANGE', line, 0, cap - 1) }
