-- The commits with the given numbers, up to the one that fills `room` bytes.
local room, commits = tonumber(ARGV[1]), {}
for i = 2, #ARGV do
  local commit = redis.call('HGET', KEYS[1], ARGV[i])
  commits[i - 1], room = commit, room - (commit and #commit or 0)
  if room <= 0 then
    break
  end
end
return commits
