-- needs: transaction, today
-- Adds one charge to each of its tallies, together with the transaction in ARGV[2..]. usage.py has the structs.
local charge = cjson.decode(ARGV[1])

local function add_to(place)
  local stored = redis.call('HGET', place.rows, place.row)
  local sums = stored and cjson.decode(stored) or {}
  for i, count in ipairs(charge.counts) do
    sums[i] = string.format('%.0f', (sums[i] or 0) + count)
  end
  redis.call('HSET', place.rows, place.row, '[' .. table.concat(sums, ',') .. ']')
  local is_new = redis.call('HSETNX', place.root, 'record', place.record) == 1
  redis.call('ZADD', place.index, 0, place.name)
  local size = (stored and 0 or place.row_bytes) + (is_new and place.bytes or 0)
  if size > 0 then
    redis.call('HINCRBY', charge.quota, 'bytes', size)
  end
end

if redis.call('HGET', charge.tenant, 'namespace') ~= charge.namespace then
  return 'deleted'
end
local model = charge.totals[1]
if charge.most_models and not redis.call('ZSCORE', model.index, model.name)
  and redis.call('ZCARD', model.index) >= charge.most_models then
  return 'too-many-models'
end
for _, place in ipairs(charge.totals) do
  add_to(place)
end
-- A request that outlives its user's erasure must not bring their name back.
local user = charge.user
if user and (redis.call('EXISTS', user.erasing) == 0 or redis.call('EXISTS', unpack(user.signs)) > 0) then
  add_to(user.place)
  add_to_today(user.today, user.day, user.tokens, charge.counts[2], user.keep_seconds)
end
transact(2)
return 'counted'
