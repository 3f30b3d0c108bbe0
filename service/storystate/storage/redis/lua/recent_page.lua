-- A stretch of a list by recency, or nothing if that list has other members than its twin, the list by id.
local recent, by_id = unpack(KEYS)
local newest, count, compared = unpack(ARGV)

local size = redis.call('ZCARD', by_id)
if size ~= redis.call('ZCARD', recent) then
  return false
end
if size <= tonumber(compared) and size ~= redis.call('ZINTERCARD', 2, recent, by_id) then
  return false
end
return redis.call('ZRANGE', recent, newest, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, count, 'WITHSCORES')
