-- A stretch of a list by recency. Nothing if a member has no time yet, or if its twin, the list by id, has others.
local recent, by_id = unpack(KEYS)
local newest, count, compared = unpack(ARGV)

local function differs()
  local size = redis.call('ZCARD', by_id)
  return size ~= redis.call('ZCARD', recent)
    or (size <= tonumber(compared) and size ~= redis.call('ZINTERCARD', 2, recent, by_id))
end

if redis.call('ZCOUNT', recent, '-inf', '(0') > 0 or (by_id and differs()) then
  return false
end
return redis.call('ZRANGE', recent, newest, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, count, 'WITHSCORES')
