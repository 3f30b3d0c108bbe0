-- needs: lanes, transaction
-- The one place where a job's writes, its answer and the lane's next step happen, all or none.
local id, answer, is_final, has_effect, short_keep, long_keep, key_bytes = unpack(ARGV, 1, 7)
-- Redis drops a subscriber that falls behind, so for a larger answer the caller is only told to fetch it.
local LARGEST_PUBLISHED = 256 * 1024

local job = read_job(id)
if not job then
  -- Another attempt finished it, or its caller gave up. Either way these writes must not happen.
  return 'gone'
elseif is_final == '1' and now > job.deadline then
  return 'late'
elseif is_final == '1' and job.kept_ceiling and kept_bytes(job.counts .. KEPT_MEMORY_SUFFIX) >= job.kept_ceiling then
  -- Jobs ahead of it took the room. Writes whose answer cannot be kept must not happen, or a retry would repeat them.
  return 'kept-full'
end

committer = job.owner
local failed_guard = durably(transact, 8)
if failed_guard > 0 then
  return failed_guard
end

-- A full Redis refuses only a script's first write, so only the answer of a job without effects can go unkept.
-- That job must still end, or it would hold its lane against the deletion that makes room.
local function keep(kept, ms)
  if type(redis.pcall('HSET', job.answer_key, 'fingerprint', job.fingerprint, 'reply', kept)) == 'table' then
    return false
  end
  redis.call('PEXPIRE', job.answer_key, ms)
  -- The index lets a deletion find every kept answer.
  local index = job.owner .. KEPT_ANSWERS_SUFFIX
  redis.call('ZREMRANGEBYSCORE', index, '-inf', now)
  redis.call('ZADD', index, now + ms, job.answer_key)
  if redis.call('PTTL', index) < tonumber(ms) then
    redis.call('PEXPIRE', index, ms)
  end
  return true
end

local function settle_key()
  local is_owed = is_final == '1' and (has_effect == '1' or not redis.call('HGET', JOB .. id, 'past_allowance'))
  if is_owed and keep(answer, long_keep) then
    redis.call('INCRBY', job.counts .. KEPT_BYTES_SUFFIX, #answer)
    redis.call('PEXPIRE', job.counts .. KEPT_BYTES_SUFFIX, long_keep, 'NX')
    count_kept(job.counts .. KEPT_MEMORY_SUFFIX, key_bytes + #answer, long_keep)
  else
    redis.call('DEL', job.answer_key)
  end
end

local is_large = #answer > LARGEST_PUBLISHED
if job.fingerprint ~= '' then
  durably(settle_key)
elseif job.lane ~= '' or is_large then
  -- For a caller who misses the published answer. Without effects an empty one is enough: it says to ask again.
  keep((is_large or has_effect == '1') and answer or '', short_keep)
end

retire(job, is_large and '' or answer)
return 'done'
