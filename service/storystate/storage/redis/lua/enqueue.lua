local id, payload, waiter, owner, lane, counts, slots, tenant_size, queue_size, timeout, answer_key, fingerprint,
  deletes, kept_bytes = unpack(ARGV)

local is_past_allowance = false
if fingerprint ~= '' then
  local first_fingerprint, first_id, answer = unpack(redis.call('HMGET', answer_key, 'fingerprint', 'job', 'reply'))
  local first = first_id and not answer and read_job(first_id)
  if (answer or first) and first_fingerprint ~= fingerprint then
    return { 'mismatch' }
  elseif answer then
    return { 'answered', answer }
  elseif first then
    redis.call('HSET', JOB .. first_id, 'waiters', first.waiters .. ' ' .. waiter)
    return { 'queued', first_id }
  end
  is_past_allowance = tonumber(redis.call('GET', counts .. KEPT_BYTES_SUFFIX) or 0) >= tonumber(kept_bytes)
  if is_past_allowance and deletes ~= '1' then
    return { 'kept-full' }
  end
end

if not has_worker() then
  return { 'no-worker' }
elseif tonumber(redis.call('HGET', counts, 'queued') or 0) >= tonumber(tenant_size) then
  return { 'tenant-full' }
elseif redis.call('ZCARD', JOBS) >= tonumber(queue_size) then
  return { 'full' }
end

if deletes == '1' then
  ignore_maxmemory()
end
redis.call('HSET', JOB .. id, 'payload', payload, 'owner', owner, 'lane', lane, 'counts', counts, 'slots', slots,
  'reply_key', answer_key, 'fingerprint', fingerprint, 'deadline', now + timeout, 'waiters', waiter)
if is_past_allowance then
  -- No limit stops a deletion, so its answer is now kept only if it does delete something.
  redis.call('HSET', JOB .. id, 'past_allowance', 1)
end
redis.call('ZADD', JOBS, now, id)
redis.call('HINCRBY', counts, 'queued', 1)
if fingerprint ~= '' then
  -- No expiry: every end of the job removes the key or keeps its answer there, so it must stay this job's until then.
  redis.call('HSET', answer_key, 'fingerprint', fingerprint, 'job', id)
end
if lane == '' or redis.call('RPUSH', lane, id) == 1 then
  admit(id, counts, slots)
end
return { 'queued', id }
