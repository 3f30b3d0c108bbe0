-- One step in building the copy of a hash or of a shelf's order. redis/staging.py explains why.
local live, staged, progress = unpack(KEYS)
local step, steps_before, kind, keep_ms = ARGV[1], tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])
local LENGTH = kind == 'hash' and 'HLEN' or 'ZCARD'

-- A failover can lose earlier steps, and a copy can expire or be evicted. None of that may pass for a whole copy.
local steps, length, live_length = unpack(redis.call('HMGET', progress, 'steps', 'length', 'live'))
if steps_before > 0 and (tonumber(steps) ~= steps_before
    or redis.call(LENGTH, staged) ~= tonumber(length) or redis.call(LENGTH, live) ~= tonumber(live_length)) then
  return false
end

local STEPS = {}

function STEPS.write(command)
  redis.call(command, staged, unpack(ARGV, 6))
end

-- Whether a value that was written outside a script has arrived.
function STEPS.check(field, size)
  return redis.call('HSTRLEN', staged, field) == tonumber(size) and 1 or 0
end

function STEPS.copy_fields()
  for i = 5, #ARGV do
    -- A field that has gone was deleted by a write, whose version then refuses the commit.
    redis.call('HSET', staged, ARGV[i], redis.call('HGET', live, ARGV[i]) or '')
  end
end

function STEPS.copy_scanned(cursor, count)
  local next_cursor, entries = unpack(redis.call('HSCAN', live, cursor, 'COUNT', count))
  local bytes = 0
  for _, each in ipairs(entries) do
    bytes = bytes + #each
  end
  if #entries > 0 then
    redis.call('HSET', staged, unpack(entries))
  end
  return { next_cursor, bytes }
end

function STEPS.copy_ranks(first, last)
  local scored = {}
  for i, member in ipairs(redis.call('ZRANGE', live, first, last)) do
    scored[2 * i - 1], scored[2 * i] = '0', member
  end
  redis.call('ZADD', staged, unpack(scored))
end

local result = STEPS[step] and STEPS[step](ARGV[5], ARGV[6])
length, live_length = redis.call(LENGTH, staged), redis.call(LENGTH, live)
redis.call('HSET', progress, 'steps', steps_before + 1, 'length', length, 'live', live_length)
redis.call('PEXPIRE', staged, keep_ms)
redis.call('PEXPIRE', progress, keep_ms)
return { length, live_length, result or '' }
