-- needs: transaction, today
-- Notes a charge for later, together with the transaction in ARGV[8..]. KEYS[4..] exist while its user does.
local deferred, erasing, today = unpack(KEYS, 1, 3)
local id, entry, nameless, day, tokens, prompt_tokens, keep_seconds = unpack(ARGV, 1, 7)

-- A request that outlives its user's erasure must not bring their name back.
local has_user = today and (redis.call('EXISTS', erasing) == 0 or redis.call('EXISTS', unpack(KEYS, 4)) > 0)
redis.call('HSET', deferred, id, has_user and entry or nameless)
if has_user then
  add_to_today(today, day, tokens, tonumber(prompt_tokens), keep_seconds)
end
transact(8)
