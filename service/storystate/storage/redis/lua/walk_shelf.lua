-- As scan_cells.lua, but across collections. Gives each cell's member of the order, and its value.
local owner, values, order = unpack(KEYS)
local from, limit, separator, position_digits = unpack(ARGV)
local room = tonumber(ARGV[5])

local members, cells = {}, {}
for i, member in ipairs(redis.call('ZRANGEBYLEX', order, from, '+', 'LIMIT', 0, limit)) do
  local at = string.find(member, separator, 1, true)
  members[i] = member
  cells[i] = redis.call('HGET', values, string.sub(member, 1, at) .. string.sub(member, at + position_digits + 1))
  room = room - #cells[i]
  if room <= 0 then
    break
  end
end
return { redis.call('HGET', owner, 'mark'), members, cells }
