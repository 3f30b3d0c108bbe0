-- needs: transaction
-- Checks the guards of the transaction in ARGV[3..], and keeps its commands aside until it is settled.
local name, home = ARGV[1], tonumber(ARGV[2])

local failed_guard, at = check_guards(3)
if failed_guard > 0 then
  return failed_guard
end
local reads, writes = keys_used(3)
reads[''] = nil
local commands = {}
for i = at, #ARGV do
  commands[#commands + 1] = ARGV[i]
end
-- A full Redis lets a script go on if its first write frees memory. It is for the home partition to refuse.
redis.call('DEL', COMMANDS_PREFIX .. name)
redis.call('SET', COMMANDS_PREFIX .. name, cmsgpack.pack(commands))
redis.call('HSET', PREPARED, name, cmsgpack.pack({ time = redis.call('TIME'), home = home, reads = reads, writes = writes }))
-- However long it takes to settle.
with_copies(commands, 'PERSIST')
return 0
