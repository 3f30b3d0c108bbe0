-- A job waits in its lane until those before it have finished, then in its tenant's backlog until the tenant
-- has a free slot. Only then is it due, which is all that workers see. So one conversation's writes keep
-- their order, and one tenant cannot fill the workers.
--
-- Nobody has had an answer about a job that is still here, so the queue is kept out of the append-only file and
-- away from replicas. Only what is written `durably` goes there, and a job costs one fsync: that of its end.
local DUE, LISTENERS, JOBS, WORKERS, ENDINGS, JOB = unpack(KEYS)
local BELL_MS = 10000
-- A worker with room says so more often than this.
local LISTENING_MS = 2000
-- Set where an answer is not to be given before its writes have reached replicas or other partitions.
local is_withheld = false

redis.set_repl(redis.REPL_NONE)

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function durably(write, ...)
  redis.set_repl(redis.REPL_ALL)
  local result = write(...)
  redis.set_repl(redis.REPL_NONE)
  return result
end

local function has_worker()
  return redis.call('ZCOUNT', WORKERS, now, '+inf') > 0
end

-- A full Redis lets a script go on if its first write is of a kind that frees memory. Deletions need that.
local function ignore_maxmemory()
  redis.call('DEL', JOB)
end

-- Whether anyone may have heard. A worker cannot block on every partition of a cluster, so there it subscribes.
local function ring(bell)
  if TAG ~= '' then
    return redis.pcall('PUBLISH', bell, '') ~= 0
  end
  redis.call('XADD', bell, '*', 'due', '')
  -- Its worker may have died.
  redis.call('PEXPIRE', bell, BELL_MS)
  return true
end

-- A worker remembers the conversations that it has served, so the same owner always ranks the workers alike.
local function rank(bells, id)
  local owner, scores = redis.call('HGET', JOB .. id, 'owner'), {}
  for _, bell in ipairs(bells) do
    scores[bell] = redis.sha1hex(bell .. owner)
  end
  table.sort(bells, function(one, other) return scores[one] < scores[other] end)
end

local function wake_a_worker(id)
  local bells = redis.call('ZRANGEBYSCORE', LISTENERS, now - LISTENING_MS, '+inf')
  if #bells > 1 then
    rank(bells, id)
  end
  for _, bell in ipairs(bells) do
    redis.call('ZREM', LISTENERS, bell)
    if ring(bell) then
      return
    end
  end
end

local function make_due(id)
  redis.call('ZADD', DUE, now, id)
  wake_a_worker(id)
end

local function admit(id, counts, slots)
  if redis.call('HINCRBY', counts, 'admitted', 1) <= tonumber(slots) then
    make_due(id)
  else
    redis.call('HINCRBY', counts, 'admitted', -1)
    redis.call('RPUSH', counts .. BACKLOG_SUFFIX, id)
  end
end

local function read_job(id)
  local owner, lane, counts, slots, answer_key, fingerprint, deadline, waiters, size, kept_ceiling = unpack(redis.call(
    'HMGET', JOB .. id, 'owner', 'lane', 'counts', 'slots', 'reply_key', 'fingerprint', 'deadline', 'waiters', 'size',
    'kept_ceiling'))
  return lane and {
    id = id, owner = owner, lane = lane, counts = counts, slots = slots, answer_key = answer_key,
    fingerprint = fingerprint, deadline = tonumber(deadline), waiters = waiters, size = tonumber(size) or 0,
    kept_ceiling = tonumber(kept_ceiling),
  }
end

local function free_slot(job)
  local backlog = job.counts .. BACKLOG_SUFFIX
  if redis.call('ZREM', DUE, job.id) == 0 then
    redis.call('LREM', backlog, 1, job.id)
    return
  end
  local next_id = redis.call('LPOP', backlog)
  if next_id then
    make_due(next_id)
  else
    redis.call('HINCRBY', job.counts, 'admitted', -1)
  end
end

local function leave_lane(job)
  local first, second = unpack(redis.call('LRANGE', job.lane, 0, 1))
  redis.call('LREM', job.lane, 1, job.id)
  if first == job.id and second then
    admit(second, job.counts, job.slots)
  end
end

-- Removes a job with its lane, and with its tenant's counts and backlog.
local function clear_around(job)
  redis.call('DEL', JOB .. job.id, job.counts, job.counts .. BACKLOG_SUFFIX, job.lane ~= '' and job.lane or JOB)
  redis.call('ZREM', DUE, job.id)
end

-- Every way that a job can end goes through here, so its lane always advances.
local function retire(job, answer)
  -- A copy of the queue must not keep a user's text either.
  durably(redis.call, 'HDEL', JOB .. job.id, 'payload')
  durably(redis.call, 'HINCRBY', ENDINGS, 'on-disk', 1)
  redis.call('HINCRBY', ENDINGS, 'in-queue', 1)
  redis.call('ZREM', JOBS, job.id)
  if redis.call('HINCRBY', job.counts, 'queued', -1) > 0 then
    redis.call('DEL', JOB .. job.id)
    redis.call('HINCRBY', job.counts, 'bytes', 0 - job.size)
    free_slot(job)
    if job.lane ~= '' then
      leave_lane(job)
    end
  else
    -- It was the tenant's only job, so none waits behind it.
    clear_around(job)
  end
  -- An empty answer sends its caller to look, and so to make sure first.
  local published = is_withheld and job.lane ~= '' and '' or answer
  -- A subscriber writes nothing, so it does not notice that a failover has made its server a replica.
  redis.set_repl(redis.REPL_REPLICA)
  for channel, token in string.gmatch(job.waiters, '(%S+) (%S+)') do
    redis.pcall('PUBLISH', channel, token .. published)
  end
  redis.set_repl(redis.REPL_NONE)
end

-- A rewritten append-only file, and a new replica, do get a copy of the queue as it was at one moment. After a restart
-- or a failover that copy may hold jobs that have ended since. The two counts then differ, and the copy is dropped.
local on_disk, in_queue = unpack(redis.call('HMGET', ENDINGS, 'on-disk', 'in-queue'))
if on_disk ~= in_queue then
  ignore_maxmemory()
  for _, id in ipairs(redis.call('ZRANGE', JOBS, 0, -1)) do
    local job = read_job(id)
    clear_around(job)
    if redis.call('HGET', job.answer_key, 'job') == id and redis.call('HEXISTS', job.answer_key, 'reply') == 0 then
      redis.call('DEL', job.answer_key)
    end
  end
  redis.call('DEL', JOBS, LISTENERS)
  redis.call('HSET', ENDINGS, 'in-queue', on_disk)
end
