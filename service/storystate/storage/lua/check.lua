-- For a caller who has heard nothing. A job that cannot finish is withdrawn, so it surely never applies.
local id, reply_key, no_worker_reply, late_reply = unpack(ARGV)

local job = read_job(id)
if not job then
  local reply = reply_key ~= '' and redis.call('HGET', reply_key, 'reply')
  return reply and { 'answered', reply } or { 'gone' }
end

local failure = (now > job.deadline and late_reply) or (not has_worker() and no_worker_reply)
if not failure then
  return { 'queued' }
end
if job.reply_key ~= '' then
  redis.call('DEL', job.reply_key)
end
retire(job, failure)
return { 'answered', failure }
