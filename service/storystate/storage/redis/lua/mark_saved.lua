-- An owner that changed again while its snapshot was written stays listed, from the time that the snapshot began.
local owners, unsaved = unpack(KEYS)
local root, began = unpack(ARGV)

if redis.call('EXISTS', unsaved) == 1 then
  redis.call('ZADD', owners, began, root)
else
  redis.call('ZREM', owners, root)
end
