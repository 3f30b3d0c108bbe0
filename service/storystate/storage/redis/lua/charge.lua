-- needs: transaction
-- Commits a charge, which comes as two transactions: the part that names its user, of the given length, and the rest.
-- KEYS[3..] exist while the user does. A charge without a user has no keys.
local today, erasing = unpack(KEYS, 1, 2)
local day, tokens, prompt_tokens, keep_seconds, users_length = unpack(ARGV, 1, 5)

-- What the user has spent today, and their longest prompt, for admit_reply.lua.
local function add_to_today()
  if redis.call('HGET', today, 'day') ~= day then
    redis.call('DEL', today)
  end
  local largest = math.max(tonumber(prompt_tokens), tonumber(redis.call('HGET', today, 'largest') or 0))
  redis.call('HINCRBY', today, 'used', tokens)
  redis.call('HSET', today, 'day', day, 'largest', largest)
  redis.call('EXPIRE', today, keep_seconds)
end

local failed_guard = transact(6 + users_length)
-- A request that outlives its user's erasure must not bring their name back.
local has_user = today and (redis.call('EXISTS', erasing) == 0 or redis.call('EXISTS', unpack(KEYS, 3)) > 0)
if failed_guard == 0 and has_user then
  -- It has no guards.
  apply({ unpack(ARGV, 6, 5 + users_length) }, 2)
  add_to_today()
end
return failed_guard
