-- A run that passes its CPU or time limit is killed, and cannot report `var` then. So one that keeps running after a
-- write sends the worker a draft. The hook that times this slows Lua down, so it is set only while a draft is owed.

local sandbox = ...
local encode, call_host, gethook, sethook = sandbox.json.encode, sandbox.call_host, sandbox.gethook, sandbox.sethook
local running, huge, pcall = coroutine.running, math.huge, pcall

-- A short run ends before its first draft, and the allowance keeps drafts from using up a long one's CPU time.
local DELAY_INSTRUCTIONS = 100000
local MOST_DRAFTS, MOST_BYTES = 200, 1024 * 1024

-- Gives the function to call after each write.
return function(variables)
  local main, is_owed, drafts, bytes = running(), false, 0, 0

  local function send()
    sethook()
    if not is_owed then return end
    local fits, draft = pcall(encode, variables)
    is_owed, drafts, bytes = false, drafts + 1, fits and bytes + #draft or huge
    if bytes <= MOST_BYTES then pcall(call_host, "draft", draft) end
  end

  return function()
    if drafts >= MOST_DRAFTS or bytes > MOST_BYTES then return end
    is_owed = true
    if not gethook() then sethook(send, "", DELAY_INSTRUCTIONS) end
    if not gethook(main) then sethook(main, send, "", DELAY_INSTRUCTIONS) end
  end
end
