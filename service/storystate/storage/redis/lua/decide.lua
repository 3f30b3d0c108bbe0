-- In a transaction's home partition: 1 if it has committed. Otherwise it now never will.
local name = ARGV[1]
local DAY = 24 * 3600

-- A full Redis lets a script go on if its first write frees memory.
redis.call('DEL', ABORTED_PREFIX .. name)
local committed = redis.call('HGET', COMMITTED, name)
if committed then
  -- A write makes the caller wait until the replicas have all before it.
  redis.call('HSET', COMMITTED, name, committed)
  return 1
end
redis.call('SET', ABORTED_PREFIX .. name, '', 'EX', DAY)
return 0
