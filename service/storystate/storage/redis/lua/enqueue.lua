-- needs: lanes, kept_bytes
local id, payload, waiter, owner, lane, counts, slots, tenant_size, queue_size, timeout, answer_key, fingerprint,
  deletes, kept_reply_bytes, kept_room, deletions_room, size, queued_bytes = unpack(ARGV)

local is_past_allowance, kept_ceiling = false, nil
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
  is_past_allowance = tonumber(redis.call('GET', counts .. KEPT_BYTES_SUFFIX) or 0) >= tonumber(kept_reply_bytes)
  if is_past_allowance and deletes ~= '1' then
    return { 'replies-full' }
  end
  if kept_room ~= '' then
    -- On one Redis the room is the limit. A partition is told how much more it may take.
    local kept = kept_bytes(counts .. KEPT_MEMORY_SUFFIX)
    local limit = kept_room + (TAG == '' and 0 or kept)
    is_past_allowance, kept_ceiling = is_past_allowance or kept >= limit, limit + deletions_room
    if kept >= kept_ceiling then
      return { 'kept-full' }
    end
  end
end

local jobs, bytes = unpack(redis.call('HMGET', counts, 'queued', 'bytes'))
if not has_worker() then
  return { 'no-worker' }
elseif tonumber(jobs or 0) >= tonumber(tenant_size) then
  return { 'tenant-full' }
elseif bytes and queued_bytes ~= '' and bytes + size > tonumber(queued_bytes) then
  -- A job that is alone always gets in, whatever its size.
  return { 'tenant-heavy' }
elseif redis.call('ZCARD', JOBS) >= tonumber(queue_size) then
  return { 'full' }
end

if deletes == '1' then
  ignore_maxmemory()
end
redis.call('HSET', JOB .. id, 'payload', payload, 'owner', owner, 'lane', lane, 'counts', counts, 'slots', slots,
  'reply_key', answer_key, 'fingerprint', fingerprint, 'deadline', now + timeout, 'waiters', waiter, 'size', size,
  'kept_ceiling', kept_ceiling and string.format('%.0f', kept_ceiling) or '')
if is_past_allowance then
  -- No limit stops a deletion, so its answer is now kept only if it does delete something.
  redis.call('HSET', JOB .. id, 'past_allowance', 1)
end
redis.call('ZADD', JOBS, now, id)
redis.call('HSET', counts, 'queued', (jobs or 0) + 1, 'bytes', (bytes or 0) + size)
if fingerprint ~= '' then
  -- No expiry: every end of the job removes the key or keeps its answer there, so it must stay this job's until then.
  redis.call('HSET', answer_key, 'fingerprint', fingerprint, 'job', id)
end
if lane == '' or redis.call('RPUSH', lane, id) == 1 then
  admit(id, counts, slots)
end
return { 'queued', id }
