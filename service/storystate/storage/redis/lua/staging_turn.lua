-- Take or renew a tenant's turn at staging, for some milliseconds. With 0, give it up. Returns whether the caller had it.
local token, ms = ARGV[1], tonumber(ARGV[2])

if (redis.call('GET', KEYS[1]) or token) ~= token then
  return 0
elseif ms > 0 then
  redis.call('SET', KEYS[1], token, 'PX', ms)
else
  redis.call('DEL', KEYS[1])
end
return 1
