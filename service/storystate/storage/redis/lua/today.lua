-- What a user has spent today, and their longest prompt, for admit_reply.lua.
local function add_to_today(today, day, tokens, prompt_tokens, keep_seconds)
  if redis.call('HGET', today, 'day') ~= day then
    redis.call('DEL', today)
  end
  local largest = math.max(prompt_tokens, tonumber(redis.call('HGET', today, 'largest') or 0))
  redis.call('HINCRBY', today, 'used', tokens)
  redis.call('HSET', today, 'day', day, 'largest', largest)
  redis.call('EXPIRE', today, keep_seconds)
end
