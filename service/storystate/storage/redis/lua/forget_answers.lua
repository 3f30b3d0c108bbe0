-- KEYS are pairs: an answer that its caller has heard, and the index that lists it. Neither is on disk.
redis.set_repl(redis.REPL_NONE)
for i = 1, #KEYS, 2 do
  redis.call('UNLINK', KEYS[i])
  redis.call('ZREM', KEYS[i + 1], KEYS[i])
end
