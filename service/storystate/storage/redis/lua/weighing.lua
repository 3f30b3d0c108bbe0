-- An owner's overhead is what Redis needs for it beyond the bytes that count as stored. It is worked out afresh from
-- the lengths of its keys, so it is right whoever wrote them, and weighing twice changes nothing.
-- benchmarks/memory.py holds these sizes, in bytes, against what Redis really takes.
local OWNER = { c = 2600, ch = 1200, s = 1300, key = 800, sig = 500, lim = 500, use = 600 }
local CELL, COMMIT, BLOB, ROW, EVENT, INDEX_ENTRY = 210, 90, 130, 50, 100, 110
-- The length of a cell's name that CELL allows for, and how many names stand for all.
local USUAL_NAME, SAMPLED_NAMES = 80, 16

-- A name lies in a shelf's order too, and counts as stored only once, by its characters.
local function of_shelf(shelf)
  local cells = redis.call('HLEN', shelf)
  if cells == 0 then
    return 0
  end
  local names, excess = redis.call('ZRANDMEMBER', shelf .. ORDER_SUFFIX, SAMPLED_NAMES), 0
  for i = 1, #names do
    excess = excess + math.max(0, #names[i] - USUAL_NAME)
  end
  return cells * (CELL + 1.5 * excess / math.max(1, #names))
end

local function of_events(stream)
  -- Some managed servers deny the command.
  local measured = redis.pcall('MEMORY', 'USAGE', stream, 'SAMPLES', 0)
  return type(measured) == 'table' and EVENT * redis.call('XLEN', stream) or measured or 0
end

-- A conversation is in six lists, and in one more for each version that it plays. A record must not be decoded here,
-- since a failure would leave half a commit.
local function of_listing(record)
  local pins = string.find(record, '"cast"%p{"') and select(2, string.gsub(record, '%[%d+,"%x+"%]', '')) or 0
  return #(string.match(record, '"id"%p"(.-)","') or '') * (6 + pins) + INDEX_ENTRY * pins
end

local function overhead_of(root, kind)
  local record = redis.call('HGET', root, 'record')
  if not record then
    return 0
  end
  local size = OWNER[kind] + #record
  if kind == 'c' then
    size = size + of_listing(record) + of_shelf(root .. STATE_SUFFIX) + of_shelf(root .. RECORDS_SUFFIX)
      + COMMIT * redis.call('HLEN', root .. JOURNAL_SUFFIX) + of_events(root .. EVENTS_SUFFIX)
  elseif kind == 's' then
    -- Its two names are in two lists as well.
    size = size + #record + of_shelf(root .. STATE_SUFFIX)
  elseif kind == 'ch' then
    size = size + BLOB * redis.call('HLEN', root .. BLOBS_SUFFIX)
  elseif kind == 'use' then
    -- A user's tally counts as stored. This leaves their counters for the day.
    local is_users = string.find(record, '"by"%p"user"')
    size = is_users and OWNER.use / 2 or size + ROW * redis.call('HLEN', root .. ROWS_SUFFIX)
  end
  return math.floor(size)
end

-- The ledger has what each of a tenant's owners last weighed, and the tenant's usage has their sum.
local function weigh(root, namespace)
  local ledger, name, kind = namespace .. WEIGHTS_SUFFIX, string.match(root, '((%l+):%x+)$', -40)
  local before, weight = tonumber(redis.call('HGET', ledger, name) or 0), overhead_of(root, kind)
  -- An archived conversation keeps its weight, since any request may bring it back.
  if weight == before or (weight < before and redis.call('HEXISTS', root, 'stub') == 1) then
    return
  elseif weight == 0 then
    redis.call('HDEL', ledger, name)
  else
    redis.call('HSET', ledger, name, weight)
  end
  redis.call('HINCRBY', namespace .. USAGE_SUFFIX, 'overhead', weight - before)
end
