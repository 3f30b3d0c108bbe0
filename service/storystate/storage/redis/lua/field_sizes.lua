local sizes = {}
for i, field in ipairs(redis.call('HKEYS', KEYS[1])) do
  sizes[i] = { field, redis.call('HSTRLEN', KEYS[1], field) }
end
return sizes
