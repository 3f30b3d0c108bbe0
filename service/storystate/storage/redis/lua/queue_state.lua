-- needs: lanes
local oldest = redis.call('ZRANGE', JOBS, 0, 0, 'WITHSCORES')[2]
return { redis.call('ZCOUNT', WORKERS, now, '+inf'), redis.call('ZCARD', JOBS), oldest and now - oldest or 0 }
