-- needs: lanes
-- A worker that has room waits for its bell. A job that comes due rings one of those that wait.
local bell = ARGV[1]
ignore_maxmemory()
if redis.call('ZCOUNT', DUE, '-inf', now) > 0 then
  ring(bell)
else
  redis.call('ZADD', LISTENERS, now, bell)
end
