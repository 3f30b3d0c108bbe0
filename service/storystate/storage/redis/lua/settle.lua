-- needs: transaction
-- Applies or drops what a transaction has prepared, if nobody has yet.
local name, is_committed = ARGV[1], ARGV[2] == '1'
local RETRY_MS = 10000

local commands = redis.call('GET', COMMANDS_PREFIX .. name)
redis.call('HDEL', PREPARED, name)
redis.call('UNLINK', COMMANDS_PREFIX .. name)
if not commands then
  -- Whoever settled it may not have reached the replicas. A write makes the caller wait for all before it.
  redis.call('SET', COMMANDS_PREFIX .. name, '')
  redis.call('DEL', COMMANDS_PREFIX .. name)
elseif is_committed then
  apply(cmsgpack.unpack(commands), 1)
else
  -- Its worker may be about to try again.
  with_copies(cmsgpack.unpack(commands), 'PEXPIRE', RETRY_MS)
end
