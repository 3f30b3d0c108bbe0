-- An owner that changed again while its snapshot was written stays listed, from the time that the snapshot began.
local owners, root, unsaved, writers = unpack(KEYS)
local began, token, was_removed = unpack(ARGV)

redis.call('SREM', writers, token, '-' .. token)
local is_saved
if redis.call('HEXISTS', root, 'record') == 1 then
  is_saved = was_removed == '0' and redis.call('EXISTS', unsaved) == 0
elseif was_removed == '1' then
  redis.call('UNLINK', unsaved)
  -- A write that was given up may still arrive, and bring the snapshot back.
  is_saved = redis.call('EXISTS', writers) == 0
end

if is_saved then
  redis.call('ZREM', owners, root)
else
  redis.call('ZADD', owners, 'GT', began, root)
end
