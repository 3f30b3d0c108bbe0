-- Roughly how many bytes a key takes. An ACL may deny MEMORY.
local bytes = redis.pcall('MEMORY', 'USAGE', KEYS[1], 'SAMPLES', 500)
return type(bytes) == 'number' and bytes or 0
