-- Takes, renews or gives up a lease, if it is held as expected. The empty name stands for nobody.
local lease = KEYS[1]
local expected, holder, seconds = unpack(ARGV)

if (redis.call('GET', lease) or '') ~= expected then
  return 0
end
-- First, because a full Redis lets a script go on if its first write frees memory, and must still be saved.
redis.call('DEL', lease)
if holder ~= '' then
  redis.call('SET', lease, holder, 'EX', seconds)
end
return 1
