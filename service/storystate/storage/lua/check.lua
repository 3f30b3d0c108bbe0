-- For a caller who has heard nothing. A job that cannot finish is withdrawn, so it surely never applies.
local id, reply_key, no_worker_reply, late_reply = unpack(ARGV)

local job = read_job(id)
if not job then
  local reply, fingerprint = unpack(redis.call('HMGET', reply_key, 'reply', 'fingerprint'))
  if fingerprint == '' then
    -- Without an idempotency key, nobody else will ask for it.
    durably(redis.call, 'UNLINK', reply_key)
  end
  return reply and { 'answered', reply } or { 'gone' }
end

local failure = (now > job.deadline and late_reply) or (not has_worker() and no_worker_reply)
if not failure then
  return { 'queued' }
end
durably(redis.call, 'DEL', job.reply_key)
retire(job, failure)
return { 'answered', failure }
