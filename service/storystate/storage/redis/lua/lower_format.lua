-- 1 if no conversation is archived. The data is then of the earlier format again.
local stamp, archived = unpack(KEYS)
local with_stubs, plain = unpack(ARGV)

if tonumber(redis.call('GET', archived) or 0) > 0 then
  return 0
elseif redis.call('GET', stamp) == with_stubs then
  redis.call('SET', stamp, plain)
end
return 1
