-- needs: lanes
-- For a caller who has heard nothing. A job that cannot finish is withdrawn, so it surely never applies.
local id, answer_key, no_worker_answer, late_answer = unpack(ARGV)

local job = read_job(id)
if not job then
  local answer, fingerprint = unpack(redis.call('HMGET', answer_key, 'reply', 'fingerprint'))
  if fingerprint == '' then
    -- Without an idempotency key, nobody else will ask for it.
    durably(redis.call, 'UNLINK', answer_key)
  elseif answer and is_withheld then
    -- Waiting for the replicas to have this write waits for the commit too.
    durably(redis.call, 'PEXPIRE', answer_key, redis.call('PTTL', answer_key))
  end
  return answer and { 'answered', answer } or { 'gone' }
end

local failure = (now > job.deadline and late_answer) or (not has_worker() and no_worker_answer)
if not failure then
  return { 'queued' }
end
durably(redis.call, 'DEL', job.answer_key)
retire(job, failure)
return { 'answered', failure }
