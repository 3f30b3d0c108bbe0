-- As scan_cells.lua, but across collections. Gives each cell's member of the order, and its value.
-- A value that is longer than `longest` is the last, and the name of its field comes in its place, in a list.
local owner, values, order = unpack(KEYS)
local from, limit, separator, position_digits = unpack(ARGV)
local room, longest = tonumber(ARGV[5]), tonumber(ARGV[6])

local members, cells = {}, {}
for i, member in ipairs(redis.call('ZRANGEBYLEX', order, from, '+', 'LIMIT', 0, limit)) do
  local at = string.find(member, separator, 1, true)
  members[i] = member
  local field = string.sub(member, 1, at) .. string.sub(member, at + position_digits + 1)
  if longest > 0 and redis.call('HSTRLEN', values, field) > longest then
    cells[i] = { field }
    break
  end
  cells[i] = redis.call('HGET', values, field)
  room = room - #cells[i]
  if room <= 0 then
    break
  end
end
return { redis.call('HGET', owner, 'mark'), members, cells }
