-- Adds counts to one row of a tally, and makes either if it is missing. tenancy/tallies.py has the struct.
local function add_to_tally(root, encoded)
  local addition = cjson.decode(encoded)
  local stored = redis.call('HGET', addition.rows, addition.row)
  local sums = stored and cjson.decode(stored) or {}
  for i, count in ipairs(addition.counts) do
    sums[i] = string.format('%.0f', (sums[i] or 0) + count)
  end
  redis.call('HSET', addition.rows, addition.row, '[' .. table.concat(sums, ',') .. ']')
  local is_new = redis.call('HSETNX', root, 'record', addition.record) == 1
  redis.call('ZADD', addition.index, 0, addition.name)
  local size = (stored and 0 or addition.row_bytes) + (is_new and addition.tally_bytes or 0)
  if size > 0 then
    redis.call('HINCRBY', addition.quota, 'bytes', size)
  end
end
