-- For each hash or order, roughly how many bytes it takes, and a hash's length. An ACL may deny MEMORY.
local measures = {}
for i, key in ipairs(KEYS) do
  local bytes, length = redis.pcall('MEMORY', 'USAGE', key, 'SAMPLES', 500), redis.pcall('HLEN', key)
  measures[i] = { type(bytes) == 'number' and bytes or 0, type(length) == 'number' and length or 0 }
end
return measures
