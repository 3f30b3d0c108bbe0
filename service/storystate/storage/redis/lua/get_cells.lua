-- The cells under the given keys, up to the one that fills `room` bytes. Nothing if one is longer than `largest`.
local owner, values, order = unpack(KEYS)
local prefix, room, largest = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local cells = {}
for i = 4, #ARGV do
  if largest > 0 and redis.call('HSTRLEN', values, prefix .. ARGV[i]) > largest then
    return false
  end
  local cell = redis.call('HGET', values, prefix .. ARGV[i])
  cells[i - 3], room = cell, room - (cell and #cell or 0)
  if room <= 0 then
    break
  end
end
return { redis.call('HGET', owner, 'mark'), redis.call('ZLEXCOUNT', order, '[' .. prefix, '(' .. prefix .. '~'), cells }
