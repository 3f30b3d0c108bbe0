-- A hash's field, or only its length if that is more than ARGV[2].
local length = redis.call('HSTRLEN', KEYS[1], ARGV[1])
if length > tonumber(ARGV[2]) then
  return length
end
return redis.call('HGET', KEYS[1], ARGV[1])
