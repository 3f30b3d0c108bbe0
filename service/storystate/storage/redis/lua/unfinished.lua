-- The transactions that were committed here at least ARGV[1] ms ago, and those prepared here ARGV[2] ms ago.
local function ms_of(time)
  return time[1] * 1000 + time[2] / 1000
end

local now = ms_of(redis.call('TIME'))

local function older(key, age, fact)
  local found, flat = {}, redis.call('HGETALL', key)
  for i = 1, #flat, 2 do
    local transaction = cmsgpack.unpack(flat[i + 1])
    if tonumber(age) == 0 or math.abs(now - ms_of(transaction.time)) >= tonumber(age) then
      found[#found + 1] = { flat[i], transaction[fact], transaction.owner or '' }
    end
  end
  return found
end

return { older(COMMITTED, ARGV[1], 'others'), older(PREPARED, ARGV[2], 'home') }
