-- 1 if a hash's field has this value. It is read again here, since a failover may have undone it meanwhile.
local key, field, value = KEYS[1], ARGV[1], ARGV[2]

if (redis.call('HGET', key, field) or '') ~= value then
  return 0
end
-- A write makes the caller wait until the replicas have all before it. A full Redis allows one that begins by deleting.
redis.call('HDEL', key, '')
redis.call('HSET', key, '', '')
redis.call('HDEL', key, '')
return 1
