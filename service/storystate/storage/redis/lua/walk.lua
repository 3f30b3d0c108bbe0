-- The commits to undo from one commit up to the common ancestor, and those to redo down to another.
-- A commit's number is greater than its parent's, so the greater of the two is never that ancestor.
local journal = KEYS[1]
local from, to = tonumber(ARGV[1]), tonumber(ARGV[2])

local undo, redo = {}, {}
while from ~= to do
  local number = math.max(from, to)
  local commit = redis.call('HGET', journal, number)
  if not commit then
    return false
  end
  local parent = tonumber(string.match(commit, '^%[(%d+)'))
  if number == from then
    undo[#undo + 1], from = { number, commit }, parent
  else
    redo[#redo + 1], to = { number, commit }, parent
  end
end
return { undo, redo }
