local owner, values, order = unpack(KEYS)
local prefix, command, from, to, limit, position_digits = unpack(ARGV)

local names, cells = {}, {}
for i, member in ipairs(redis.call(command, order, from, to, 'LIMIT', 0, limit)) do
  names[i] = string.sub(member, #prefix + position_digits + 1)
  cells[i] = redis.call('HGET', values, prefix .. names[i])
end
return {
  redis.call('HGET', owner, 'mark'),
  redis.call('ZLEXCOUNT', order, '[' .. prefix, '(' .. prefix .. '~'),
  names,
  cells,
}
