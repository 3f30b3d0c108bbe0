-- Counts a reply in its user's minute, and holds tokens for it until it ends. A limit of 0 is none.
redis.set_repl(redis.REPL_NONE) -- Not worth an fsync.
local recent, holds, today = unpack(KEYS)
local id, day = ARGV[1], ARGV[2]
local per_minute, per_day, wanted, hold_ms = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6]
local MINUTE = 60000

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

if per_minute > 0 then
  local last_in_way = redis.call('ZRANGE', recent, -per_minute, -per_minute, 'WITHSCORES')[2]
  if last_in_way and last_in_way + MINUTE > now then
    return { 'replies', last_in_way + MINUTE - now }
  end
end

local left = 0
if per_day > 0 then
  local counted_day, used, largest = unpack(redis.call('HMGET', today, 'day', 'used', 'largest'))
  left = per_day - (counted_day == day and used or 0)
  if left <= 0 then
    return { 'tokens', 0 }
  end
  local held = redis.call('HGETALL', holds)
  for i = 1, #held, 2 do
    local ends, tokens = string.match(held[i + 1], '(%S+) (%S+)')
    if tonumber(ends) > now then
      left = left - tokens
    else
      redis.call('HDEL', holds, held[i])
    end
  end
  if left <= 0 then
    return { 'held', 0 }
  end
  -- The prompt is not known yet, and is taken to be as long as the user's longest.
  redis.call('HSET', holds, id, string.format('%.0f %.0f', now + hold_ms, wanted + (largest or 0)))
  redis.call('PEXPIRE', holds, hold_ms)
end

if per_minute > 0 then
  redis.call('ZREMRANGEBYSCORE', recent, '-inf', now - MINUTE)
  redis.call('ZADD', recent, now, id)
  redis.call('PEXPIRE', recent, MINUTE)
end
return { 'admitted', left }
