-- Of the commands in ARGV, the positions of those that the ACL would deny. None of them is run.
local denied = {}
for position, command in ipairs(ARGV) do
  local words = {}
  for word in string.gmatch(command, '%S+') do
    words[#words + 1] = word
  end
  -- A server that cannot tell gets the benefit of the doubt.
  local could_tell, is_allowed = pcall(redis.acl_check_cmd, unpack(words))
  if could_tell and not is_allowed then
    denied[#denied + 1] = position - 1
  end
end
return denied
