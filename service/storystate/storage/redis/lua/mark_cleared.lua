-- Deletions made after the rewrite began may still be in the new file, so they wait for the next one.
local erased = KEYS[1]
local count, began = unpack(ARGV)

if redis.call('HGET', erased, 'count') == count then
  redis.call('DEL', erased)
else
  redis.call('HSET', erased, 'since', began)
end
