-- needs: agenda
-- Leases the first items of a tenant's line, and says how many are left.
local tenant, room = ARGV[3], tonumber(ARGV[4])
local ASK_AGAIN_SECONDS = 0.25

local line, taken = line_of(tenant), {}
for _ = 1, BATCH do
  local item, noted = unpack(redis.call('ZPOPMIN', line))
  if not item then
    break
  elseif redis.call('ZSCORE', AGENDA, item) == noted then
    if redis.call('ZSCORE', LEASES, item) then
      postpone(item, ASK_AGAIN_SECONDS)
    else
      postpone(item, lease)
      hold(item)
      taken[#taken + 1] = item
      if #taken == room then
        break
      end
    end
  end
end
local left = redis.call('ZCARD', line)
if left == 0 then
  redis.call('SREM', WAITING, tenant)
end
return { taken, left }
