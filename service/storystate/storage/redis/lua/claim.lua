-- needs: lanes, root
-- A claimed job stays in the queue, due again when its lease ends, in case its worker dies.
local bell, room, lease = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

if redis.call('DEL', bell) == 0 then
  redis.call('ZREM', LISTENERS, bell)
end
local due = redis.call('ZRANGEBYSCORE', DUE, '-inf', now, 'LIMIT', 0, room + 1)
local claims = {}
for i = 1, math.min(room, #due) do
  local id = due[i]
  redis.call('ZADD', DUE, now + lease, id)
  local attempt = redis.call('HINCRBY', JOB .. id, 'attempts', 1)
  local payload, deadline, owner = unpack(redis.call('HMGET', JOB .. id, 'payload', 'deadline', 'owner'))
  claims[i] = { id, payload, attempt, deadline - now, read_root(owner) }
end
if #due > room then
  wake_a_worker(due[#due])
elseif TAG ~= '' and #due < room then
  -- On a cluster a worker comes back only when it is rung, so this is also where it listens.
  redis.call('ZADD', LISTENERS, now, bell)
end
return claims
