-- The first `limit` cells in a range of the order, up to the one that fills `room` bytes.
-- Nothing if one is longer than `largest`.
local owner, values, order = unpack(KEYS)
local prefix, command, from, to, limit, position_digits = unpack(ARGV)
local room, largest = tonumber(ARGV[7]), tonumber(ARGV[8])

local members, names, cells = redis.call(command, order, from, to, 'LIMIT', 0, limit), {}, {}
for i, member in ipairs(members) do
  names[i] = string.sub(member, #prefix + position_digits + 1)
  if largest > 0 and redis.call('HSTRLEN', values, prefix .. names[i]) > largest then
    return false
  end
  cells[i] = redis.call('HGET', values, prefix .. names[i])
  room = room - #cells[i]
  if room <= 0 then
    break
  end
end
return {
  redis.call('HGET', owner, 'mark'),
  redis.call('ZLEXCOUNT', order, '[' .. prefix, '(' .. prefix .. '~'),
  names,
  cells,
  #members,
}
