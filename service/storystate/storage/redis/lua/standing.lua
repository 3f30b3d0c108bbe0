-- Whether an owner needs a snapshot by the given time, and whether the store can have anything of it yet.
local owners, root, unsaved = unpack(KEYS)

local since = redis.call('ZSCORE', owners, root)
if not since or tonumber(since) > tonumber(ARGV[1]) then
  return 'saved'
end
local is_new = redis.call('HEXISTS', root, 'snapshot') == 0 and redis.call('SISMEMBER', unsaved, '*') == 0
return is_new and 'new' or 'changed'
