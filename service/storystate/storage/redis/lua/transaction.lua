-- needs: weighing, kept_bytes, tallying
-- A transaction in ARGV is the number of guards, four values for each, then commands that each begin with
-- their length. Redis does not roll a script back, so every guard is checked before the first write.

-- `key` measures what a user has, and the hash `own` has their limits. A default of 0 is no limit.
local function user_holds(test, key, own, value)
  local name, adding, default = string.match(value, '(%S+) (%S+) (%S+)')
  local limit = tonumber(redis.call('HGET', own, name) or default)
  if limit == 0 then
    return true
  elseif test == 'user-counted' then
    return redis.call('EXISTS', key) == 1
  end
  return redis.call(test == 'user-members' and 'ZCARD' or 'GET', key) + adding <= limit
end

local function holds(test, key, field, value)
  if test == 'gone' then
    return redis.call('EXISTS', key) == 0
  elseif test == 'exists' then
    return redis.call('EXISTS', key) == 1
  elseif test == 'listed-or-fewer' then
    return redis.call('ZSCORE', key, field) or redis.call('ZCARD', key) < tonumber(value)
  elseif string.sub(test, 1, 5) == 'user-' then
    return user_holds(test, key, field, value)
  end
  local found = redis.call('HGET', key, field)
  if test == 'at-most' then
    return tonumber(found or 0) <= tonumber(value)
  end
  return (found or '') == value
end

local function remove_listed(list, from)
  for _, member in ipairs(redis.call('SMEMBERS', list)) do
    redis.call('ZREM', from, member)
  end
  redis.call('UNLINK', list)
end

local function unlink_listed(index)
  local AT_ONCE = 1000
  for first = 0, redis.call('ZCARD', index) - 1, AT_ONCE do
    redis.call('UNLINK', unpack(redis.call('ZRANGE', index, first, first + AT_ONCE - 1)))
  end
  redis.call('UNLINK', index)
end

local function swap_in(live, staged)
  -- RENAME alone would free the old one on Redis's main thread.
  redis.call('UNLINK', live)
  redis.call('RENAME', staged, live)
  redis.call('PERSIST', live)
end

-- Applies a command to each staged copy that the commands would swap in.
local function with_copies(commands, name, ...)
  local at = 1
  while at <= #commands do
    if commands[at + 1] == 'SWAP-IN' then
      redis.call(name, commands[at + 3], ...)
    end
    at = at + tonumber(commands[at]) + 1
  end
end

-- Lists are written without a guard, and two changes to one entry must still arrive in the order of their commits.
local function entry_changed(name, first, last)
  return name == 'ZADD' and last or (name == 'ZREM' or name == 'HSET' or name == 'HDEL') and first
end

-- The keys that the guards read and the commands write, as two sets. An entry that is changed is in both.
local function keys_used(first)
  local reads, writes = {}, {}
  local at = first + 1
  for _ = 1, tonumber(ARGV[first]) do
    reads[ARGV[at + 1]], at = true, at + 4
  end
  while at <= #ARGV do
    local key, last = ARGV[at + 2], at + tonumber(ARGV[at])
    local entry = entry_changed(ARGV[at + 1], ARGV[at + 3], ARGV[last])
    if entry then
      reads[key .. ' ' .. entry], writes[key .. ' ' .. entry] = true, true
    end
    writes[key], at = true, last + 1
  end
  return reads, writes
end

local function overlaps(some, others)
  for key in pairs(some) do
    if others[key] then
      return true
    end
  end
end

-- On a cluster, a prepared transaction holds its keys. One with a name spans partitions, and may have been given up.
local function is_unlocked(first, name)
  local prepared = redis.call('HVALS', PREPARED)
  if #prepared > 0 then
    local reads, writes = keys_used(first)
    for _, packed in ipairs(prepared) do
      local other = cmsgpack.unpack(packed)
      if overlaps(other.reads, writes) or overlaps(other.writes, reads) then
        return false
      end
    end
  end
  return name == '' or redis.call('EXISTS', ABORTED_PREFIX .. name) == 0
end

-- The number of the guard that fails, or 0 and where the commands begin.
local function check_guards(first)
  local at = first + 1
  for guard = 1, tonumber(ARGV[first]) do
    if ARGV[at] == 'unlocked' then
      if not is_unlocked(first, ARGV[at + 2]) then
        return guard
      end
    elseif ARGV[at] ~= 'held' and not holds(unpack(ARGV, at, at + 3)) then
      return guard
    end
    at = at + 4
  end
  return 0, at
end

-- The conversation or character whose job is committing, if one is.
local committer = ''

local function apply(commands, at)
  local announcements = {}
  while at <= #commands do
    local name, key, last = commands[at + 1], commands[at + 2], at + tonumber(commands[at])
    if name == 'PUBLISH' then
      announcements[#announcements + 1] = { key, commands[last] }
    elseif name == 'UNLINK-LISTED' then
      unlink_listed(key)
    elseif name == 'SWAP-IN' then
      swap_in(key, commands[last])
    elseif name == 'INCRBY-EXISTING' then
      if redis.call('EXISTS', key) == 1 then
        redis.call('INCRBY', key, commands[last])
      end
    elseif name == 'ZREM-LISTED' then
      remove_listed(key, commands[last])
    elseif name == 'WEIGH' then
      weigh(key, commands[last])
    elseif name == 'TALLY' then
      add_to_tally(key, commands[last])
    elseif name == 'COUNT-KEPT' then
      count_kept(key, commands[last - 1], commands[last])
    elseif name == 'NOTE-COMMITTED' then
      local note = { time = redis.call('TIME'), others = commands[last], owner = committer }
      redis.call('HSET', COMMITTED, key, cmsgpack.pack(note))
    else
      redis.call(unpack(commands, at + 1, last))
    end
    at = last + 1
  end
  -- Last and leniently: a channel that an ACL denies must not leave half a commit.
  for _, announcement in ipairs(announcements) do
    redis.pcall('PUBLISH', unpack(announcement))
  end
end

-- Returns the number of the guard that failed, or 0 once everything is written.
local function transact(first)
  local failed_guard, at = check_guards(first)
  if failed_guard == 0 then
    apply(ARGV, at)
  end
  return failed_guard
end
