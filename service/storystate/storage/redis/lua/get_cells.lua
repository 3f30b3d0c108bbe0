-- The cells under the given keys, up to the one that fills `room` bytes. One that is longer than `longest` is the last,
-- and its size stands for it. Otherwise nothing, if one is longer than `largest`.
local owner, values, order = unpack(KEYS)
local prefix, room, longest, largest = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

local cells = {}
for i = 5, #ARGV do
  local size = longest + largest > 0 and redis.call('HSTRLEN', values, prefix .. ARGV[i]) or 0
  if longest > 0 and size > longest then
    cells[i - 4] = size
    break
  elseif largest > 0 and size > largest then
    return false
  end
  local cell = redis.call('HGET', values, prefix .. ARGV[i])
  cells[i - 4], room = cell, room - (cell and #cell or 0)
  if room <= 0 then
    break
  end
end
return { redis.call('HGET', owner, 'mark'), redis.call('ZLEXCOUNT', order, '[' .. prefix, '(' .. prefix .. '~'), cells }
