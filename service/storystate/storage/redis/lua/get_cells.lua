local owner, values, order = unpack(KEYS)
local prefix = ARGV[1]

local cells = {}
for i = 2, #ARGV do
  cells[i - 1] = redis.call('HGET', values, prefix .. ARGV[i])
end
return { redis.call('HGET', owner, 'mark'), redis.call('ZLEXCOUNT', order, '[' .. prefix, '(' .. prefix .. '~'), cells }
