-- A job waits in its lane until those before it have finished, then in its tenant's backlog until the tenant
-- has a free slot. Only then is it due, which is all that workers see. So one conversation's writes keep
-- their order, and one tenant cannot fill the workers.

local DUE, WAKE, JOBS, WORKERS, JOB = unpack(KEYS)

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function has_worker()
  return redis.call('ZCOUNT', WORKERS, now, '+inf') > 0
end

-- A full Redis lets a script go on if its first write is of a kind that frees memory. Deletions need that.
local function ignore_maxmemory()
  redis.call('DEL', JOB)
end

local function wake_a_worker()
  if redis.call('EXISTS', WAKE) == 0 then
    redis.call('RPUSH', WAKE, 1)
  end
end

local function make_due(id)
  redis.call('ZADD', DUE, now, id)
  wake_a_worker()
end

local function admit(id, counts, slots)
  if tonumber(redis.call('HGET', counts, 'admitted') or 0) < tonumber(slots) then
    redis.call('HINCRBY', counts, 'admitted', 1)
    make_due(id)
  else
    redis.call('RPUSH', counts .. ':backlog', id)
  end
end

local function read_job(id)
  local lane, counts, slots, reply_key, deadline, waiters = unpack(
    redis.call('HMGET', JOB .. id, 'lane', 'counts', 'slots', 'reply_key', 'deadline', 'waiters'))
  return lane and {
    id = id, lane = lane, counts = counts, slots = slots, reply_key = reply_key,
    deadline = tonumber(deadline), waiters = waiters,
  }
end

local function free_slot(job)
  local backlog = job.counts .. ':backlog'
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

-- Every way that a job can end goes through here, so its lane always advances.
local function retire(job, reply)
  redis.call('DEL', JOB .. job.id)
  redis.call('ZREM', JOBS, job.id)
  free_slot(job)
  if job.lane ~= '' then
    leave_lane(job)
  end
  if redis.call('HINCRBY', job.counts, 'queued', -1) <= 0 then
    redis.call('DEL', job.counts)
  end
  for channel, token in string.gmatch(job.waiters, '(%S+) (%S+)') do
    redis.call('PUBLISH', channel, token .. reply)
  end
end
