-- The commits to undo from one commit up to the common ancestor, and those to redo down to another.
-- A commit's number is greater than its parent's, so the greater of the two is never that ancestor.
-- It stops after `limit` commits or `room` bytes, and gives the two ends from which to go on.
local journal = KEYS[1]
local from, to, limit, room = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

local undo, redo = {}, {}
while from ~= to and #undo + #redo < limit and room > 0 do
  local number = math.max(from, to)
  local commit = redis.call('HGET', journal, number)
  if not commit then
    return false
  end
  local parent = tonumber(string.match(commit, '^%[(%d+)'))
  if parent >= number then
    return redis.error_reply('ERR The commit ' .. number .. ' in ' .. journal .. ' is damaged: it follows itself')
  end
  room = room - #commit
  if number == from then
    undo[#undo + 1], from = { number, commit }, parent
  else
    redo[#redo + 1], to = { number, commit }, parent
  end
end
return { undo, redo, from, to }
