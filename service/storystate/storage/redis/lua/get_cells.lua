-- The cells under the given keys, up to the one that fills `room` bytes.
local owner, values, order = unpack(KEYS)
local prefix, room = ARGV[1], tonumber(ARGV[2])

local cells = {}
for i = 3, #ARGV do
  local cell = redis.call('HGET', values, prefix .. ARGV[i])
  cells[i - 2], room = cell, room - (cell and #cell or 0)
  if room <= 0 then
    break
  end
end
return { redis.call('HGET', owner, 'mark'), redis.call('ZLEXCOUNT', order, '[' .. prefix, '(' .. prefix .. '~'), cells }
