-- A conversation's user, and the limits that they have of their own. Nothing if there is no such conversation.
local record = redis.call('HGET', KEYS[1], 'record')
if not record then
  return false
end
local user = cjson.decode(record).user
return type(user) == 'string' and { user, redis.call('HGET', KEYS[2], user) } or { '', false }
