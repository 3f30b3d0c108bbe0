-- needs: transaction
-- Drops a tally's rows from before a day, and the tally if none is left. If any went, so does the transaction.
local root, rows, index, quota = unpack(KEYS)
local name, first_kept, is_charged, row_bytes, tally_bytes = unpack(ARGV, 1, 5)

local failed_guard, commands = check_guards(6)
if failed_guard > 0 then
  return failed_guard
end
local size = 0
for _, row in ipairs(redis.call('HKEYS', rows)) do
  if cjson.decode(row)[1] < first_kept then
    redis.call('HDEL', rows, row)
    size = size + #row + row_bytes
  end
end
if redis.call('EXISTS', rows) == 0 then
  size = size + redis.call('UNLINK', root) * tally_bytes
  redis.call('ZREM', index, name)
end
if size > 0 then
  if is_charged == '1' then
    redis.call('HINCRBY', quota, 'bytes', -size)
  end
  apply(ARGV, commands)
end
