-- What an owner has changed since the snapshot with the given token, at one moment. The owner gets a new token,
-- so if these changes never reach the store, the next snapshot finds a mismatch and starts afresh.
local origin_key, root, unsaved, writers, events = unpack(KEYS)
local origin, token, new_token, last_event, most, most_bytes, late_seconds = unpack(ARGV)
most, most_bytes = tonumber(most), tonumber(most_bytes)

-- The other keys are the owner's hashes, and the other arguments their names.
local sections = {}
for i = 6, #KEYS do
  sections[ARGV[i + 2]] = KEYS[i]
end

-- Each of these two gives pairs of a section and a field, or nothing if there are too many.
local function changed_fields()
  if redis.call('SCARD', unsaved) > most then
    return nil
  end
  local fields = {}
  for _, name in ipairs(redis.call('SMEMBERS', unsaved)) do
    local section, field = string.match(name, '^(%l+) (.*)$')
    if sections[section] then
      fields[#fields + 1] = { section, field }
    end
  end
  return fields
end

local function all_fields()
  local fields = {}
  for section, key in pairs(sections) do
    if #fields + redis.call('HLEN', key) > most then
      return nil
    end
    for _, field in ipairs(redis.call('HKEYS', key)) do
      fields[#fields + 1] = { section, field }
    end
  end
  return fields
end

local function is_light(fields)
  local size = 0
  for _, each in ipairs(fields) do
    size = size + redis.call('HSTRLEN', sections[each[1]], each[2])
  end
  return size <= most_bytes
end

local function begin_writing()
  -- First, because a full Redis lets a script go on if its first write frees memory.
  redis.call('UNLINK', unsaved)
  if late_seconds ~= '0' then
    redis.call('SADD', writers, new_token)
    redis.call('EXPIRE', writers, late_seconds)
  end
end

-- Checked in the same step as the read, so that a wiped Redis is never taken for a deletion.
if redis.call('GET', origin_key) ~= origin then
  return { 'foreign' }
end

local record, saved = unpack(redis.call('HMGET', root, 'record', 'snapshot'))
if not record then
  redis.call('UNLINK', unsaved)
  -- Should it be made again before its snapshot is gone, it must not pass for new.
  redis.call('SADD', unsaved, '*')
  if late_seconds ~= '0' then
    -- A removal can arrive late too, and has no condition.
    redis.call('SADD', writers, '-' .. new_token)
    redis.call('EXPIRE', writers, late_seconds, 'NX')
  end
  return { 'deleted' }
elseif redis.call('HEXISTS', root, 'stub') == 1 then
  -- Its snapshot is its only copy, and must stay as it is.
  redis.call('UNLINK', unsaved)
  return { 'archived' }
end

local status, fields = 'changes', nil
if saved == token and redis.call('SISMEMBER', unsaved, '*') == 0 then
  fields = changed_fields()
elseif most_bytes then
  status, fields, last_event = 'whole', all_fields(), 0
end
if most_bytes and not (fields and is_light(fields)) then
  return { 'large' }
end

begin_writing()
redis.call('HSET', root, 'snapshot', new_token)
if not fields then
  return { 'unknown' }
end
-- Once the room is used up, a long value is left for the caller to fetch, and its size stands for it.
local room, SHORT_BYTES = 4 * 1024 * 1024, 4096
for _, each in ipairs(fields) do
  local size = redis.call('HSTRLEN', sections[each[1]], each[2])
  if size > math.max(room, SHORT_BYTES) then
    each[3] = size
  else
    each[3], room = redis.call('HGET', sections[each[1]], each[2]), room - size
  end
end
local field_count = 0
for _, key in pairs(sections) do
  field_count = field_count + redis.call('HLEN', key)
end
return { status, record, fields, redis.call('XRANGE', events, '0-' .. (last_event + 1), '+'), field_count }
