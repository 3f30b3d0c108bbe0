-- Takes or renews a lease for some milliseconds, or with 0 gives it up. 0 if another holds it.
local lease, holder, ms = KEYS[1], ARGV[1], tonumber(ARGV[2])

if (redis.call('GET', lease) or holder) ~= holder then
  return 0
end
-- First, because a full Redis lets a script go on if its first write frees memory, and must still be saved.
redis.call('DEL', lease)
if ms > 0 then
  redis.call('SET', lease, holder, 'PX', ms)
end
return 1
