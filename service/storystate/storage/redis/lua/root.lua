-- What any work on a conversation begins with: its record, and the present version of its character.
local function read_root(key)
  local record, character = unpack(redis.call('HMGET', key, 'record', 'character'))
  return character and { record, redis.call('HGET', character, 'version') }
end
