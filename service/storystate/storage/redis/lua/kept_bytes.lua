-- What a tenant keeps only for a while is counted in a hash, under the hour by whose beginning it has expired.
local HOUR_MS = 3600000

local function current_ms()
  return redis.call('TIME')[1] * 1000
end

-- Also gives the hours that have passed.
local function kept_bytes(ledger)
  local flat, this_hour, total, passed = redis.call('HGETALL', ledger), current_ms() / HOUR_MS, 0, {}
  for i = 1, #flat, 2 do
    local hour = tonumber(flat[i])
    if hour and hour > this_hour then
      total = total + flat[i + 1]
    elseif hour then
      passed[#passed + 1] = flat[i]
    end
  end
  return total, passed
end

local function count_kept(ledger, size, ms)
  redis.call('HINCRBY', ledger, math.ceil((current_ms() + ms) / HOUR_MS), size)
  local total, passed = kept_bytes(ledger)
  if #passed > 0 then
    redis.call('HDEL', ledger, unpack(passed))
  end
  -- For a cluster's processes, which add up one field of each partition.
  redis.call('HSET', ledger, 'total', string.format('%.0f', total))
  redis.call('PEXPIRE', ledger, 25 * HOUR_MS)
end
