-- On a cluster every script begins with this. It puts the partition's tag before each key, so what follows is
-- written as for a Redis of its own.
local TAG = string.match(table.remove(KEYS), '^{.-}')
for i, key in ipairs(KEYS) do
  KEYS[i] = string.sub(key, #TAG + 1)
end

-- Of a command's arguments, which are keys: the first, the last and the step. For any other command it is the first.
local KEYS_OF = {
  DEL = { 1 }, UNLINK = { 1 }, EXISTS = { 1 }, MGET = { 1 }, MSET = { 1, nil, 2 }, MEMORY = { 2, 2 },
  RENAME = { 1, 2 }, RENAMENX = { 1, 2 }, COPY = { 1, 2 }, LMOVE = { 1, 2 }, SMOVE = { 1, 2 },
}

local function tagging(send)
  return function(command, key, ...)
    local places = KEYS_OF[command]
    if places then
      local given = { key, ... }
      for i = places[1], places[2] or #given, places[3] or 1 do
        given[i] = TAG .. given[i]
      end
      return send(command, unpack(given))
    elseif not key then
      return send(command)
    end
    return send(command == 'PUBLISH' and 'SPUBLISH' or command, TAG .. key, ...)
  end
end

local redis = setmetatable({ call = tagging(redis.call), pcall = tagging(redis.pcall) }, { __index = redis })
