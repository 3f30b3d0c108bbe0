-- Sums the sizes of a user's conversations and shared states, whose roots are KEYS[4..], unless those have changed.
local total_key, conversations, characters = unpack(KEYS, 1, 3)
if redis.call('ZCARD', conversations) + redis.call('ZCARD', characters) ~= #KEYS - 3 then
  return 0
end
local total = 0
for i = 4, #KEYS do
  local record = redis.call('HGET', KEYS[i], 'record')
  if not record then
    return 0
  end
  total = total + cjson.decode(record).bytes
end
redis.call('SET', total_key, string.format('%.0f', total), 'EX', ARGV[1])
return 1
