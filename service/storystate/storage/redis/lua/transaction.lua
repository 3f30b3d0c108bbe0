-- A transaction in ARGV is the number of guards, four values for each, then commands that each begin with
-- their length. Redis does not roll a script back, so every guard is checked before the first write.

local function holds(test, key, field, value)
  if test == 'gone' then
    return redis.call('EXISTS', key) == 0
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
    else
      redis.call(unpack(ARGV, at + 1, last))
    end
    at = last + 1
  end
  return 0
end
