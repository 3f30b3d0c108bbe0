local generation, restored_from = unpack(KEYS)

-- A full Redis lets a script go on if its first write frees memory, and must still be saved.
redis.call('DEL', generation, restored_from)
redis.call('SET', generation, ARGV[1])
