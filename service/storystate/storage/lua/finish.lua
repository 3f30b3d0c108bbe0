-- The one place where a job's writes, its reply and the lane's next step happen, all or none.
local id, reply, is_final, has_effect, short_keep, long_keep = unpack(ARGV, 1, 6)

-- Redis drops a subscriber that falls behind, so for a larger reply the caller is only told to fetch it.
local LARGEST_PUBLISHED = 256 * 1024

local job = read_job(id)
if not job then
  -- Another attempt finished it, or its caller gave up. Either way these writes must not happen.
  return 'gone'
elseif is_final == '1' and now > job.deadline then
  return 'late'
end

local failed_guard = transact(7)
if failed_guard > 0 then
  return failed_guard
end

local is_large = #reply > LARGEST_PUBLISHED
if job.lane ~= '' or is_large then
  local owner, fingerprint = unpack(redis.call('HMGET', JOB .. id, 'owner', 'fingerprint'))
  local keyed = fingerprint ~= ''
  if keyed and is_final ~= '1' then
    redis.call('DEL', job.reply_key)
  else
    local keep = tonumber(keyed and long_keep or short_keep)
    -- Without effects an empty reply is enough: it tells a caller who missed the real one to ask again.
    local kept = (keyed or is_large or has_effect == '1') and reply or ''
    redis.call('HSET', job.reply_key, 'fingerprint', fingerprint, 'reply', kept)
    redis.call('PEXPIRE', job.reply_key, keep)
    if keyed then
      redis.call('INCRBY', job.counts .. ':kept', #reply)
      redis.call('PEXPIRE', job.counts .. ':kept', keep, 'NX')
    end
    -- The index lets a deletion find every kept reply.
    local index = owner .. ':replies'
    redis.call('ZREMRANGEBYSCORE', index, '-inf', now)
    redis.call('ZADD', index, now + keep, job.reply_key)
    if redis.call('PTTL', index) < keep then
      redis.call('PEXPIRE', index, keep)
    end
  end
end
retire(job, is_large and '' or reply)
return 'done'
