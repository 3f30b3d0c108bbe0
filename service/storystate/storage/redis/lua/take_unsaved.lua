-- What an owner has changed since the snapshot with the given token, at one moment. The owner gets a new token,
-- so if these changes never reach the disk, the next snapshot finds a mismatch and starts afresh.
local origin_key, root, unsaved, events = unpack(KEYS)
local origin, token, new_token, last_event, most = unpack(ARGV)

-- The other keys are the owner's hashes, and the other arguments their names.
local sections = {}
for i = 5, #KEYS do
  sections[ARGV[i + 1]] = KEYS[i]
end

-- Checked in the same step as the read, so that a wiped Redis is never taken for a deletion.
if redis.call('GET', origin_key) ~= origin then
  return { 'foreign' }
end

local record, saved = unpack(redis.call('HMGET', root, 'record', 'snapshot'))
local can_add = saved == token
  and redis.call('SCARD', unsaved) <= tonumber(most)
  and redis.call('SISMEMBER', unsaved, '*') == 0
local names = can_add and redis.call('SMEMBERS', unsaved)
redis.call('UNLINK', unsaved)
if not record then
  return { 'deleted' }
elseif redis.call('HEXISTS', root, 'stub') == 1 then
  -- Its snapshot is its only copy, and must stay as it is.
  return { 'archived' }
end
redis.call('HSET', root, 'snapshot', new_token)
if not names then
  return { 'unknown' }
end

local fields = {}
for _, name in ipairs(names) do
  local section, field = string.match(name, '^(%l+) (.*)$')
  if sections[section] then
    fields[#fields + 1] = { section, field, redis.call('HGET', sections[section], field) }
  end
end
return { 'changes', record, fields, redis.call('XRANGE', events, '0-' .. (last_event + 1), '+') }
