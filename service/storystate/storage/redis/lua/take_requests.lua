-- A token bucket that holds one second's requests. A missing key is a full bucket.
redis.set_repl(redis.REPL_NONE) -- Not worth an fsync.
local bucket, rate, wanted = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2])

local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000

local left, at = unpack(redis.call('HMGET', bucket, 'left', 'at'))
left = left and math.min(rate, left + math.max(0, now - at) * rate / 1000) or rate
local granted = math.min(wanted, math.floor(left))
left = left - granted
if granted > 0 then
  redis.call('HSET', bucket, 'left', left, 'at', now)
  redis.call('PEXPIRE', bucket, 1000)
end
-- How many were granted, and the milliseconds until there is another.
return { granted, math.ceil(math.max(0, 1 - left) * 1000 / rate) }
