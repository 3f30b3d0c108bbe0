-- needs: lanes
local worker, lease = ARGV[1], tonumber(ARGV[2])

redis.call('ZREMRANGEBYSCORE', WORKERS, '-inf', now)
redis.call('ZREMRANGEBYSCORE', LISTENERS, '-inf', now - LISTENING_MS)
redis.call('ZADD', WORKERS, now + lease, worker)
for i = 3, #ARGV do
  redis.call('ZADD', DUE, 'XX', now + lease, ARGV[i])
end
