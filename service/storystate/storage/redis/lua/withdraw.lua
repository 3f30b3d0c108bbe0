-- needs: lanes
-- Ends every job of the owners in ARGV[2..] with the answer in ARGV[1]. One that is running can no longer commit.
local answer, owners = ARGV[1], {}
for i = 2, #ARGV do
  owners[ARGV[i]] = true
end

for _, id in ipairs(redis.call('ZRANGE', JOBS, 0, -1)) do
  if owners[redis.call('HGET', JOB .. id, 'owner')] then
    local job = read_job(id)
    durably(redis.call, 'DEL', job.answer_key)
    retire(job, answer)
  end
end
