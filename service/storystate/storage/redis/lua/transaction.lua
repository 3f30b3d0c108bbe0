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
  elseif string.sub(test, 1, 5) == 'user-' then
    return user_holds(test, key, field, value)
  end
  local found = redis.call('HGET', key, field)
  if test == 'at-most' then
    return tonumber(found or 0) <= tonumber(value)
  end
  return (found or '') == value
end

local function unlink_listed(index)
  for _, key in ipairs(redis.call('ZRANGE', index, 0, -1)) do
    redis.call('UNLINK', key)
  end
  redis.call('UNLINK', index)
end

-- Returns the number of the guard that failed, or 0 once everything is written.
local function transact(first)
  local at = first + 1
  for guard = 1, tonumber(ARGV[first]) do
    if not holds(unpack(ARGV, at, at + 3)) then
      return guard
    end
    at = at + 4
  end
  while at <= #ARGV do
    local last = at + tonumber(ARGV[at])
    if ARGV[at + 1] == 'UNLINK-LISTED' then
      unlink_listed(ARGV[last])
    elseif ARGV[at + 1] == 'INCRBY-EXISTING' then
      if redis.call('EXISTS', ARGV[at + 2]) == 1 then
        redis.call('INCRBY', ARGV[at + 2], ARGV[last])
      end
    else
      redis.call(unpack(ARGV, at + 1, last))
    end
    at = last + 1
  end
  return 0
end
