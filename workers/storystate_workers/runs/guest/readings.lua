-- The clocks and the random generator. What a program reads from a clock is noted, and a replay reads the notes.

local sandbox = ...
local os, collectgarbage, randomseed, random = sandbox.environment().os, collectgarbage, math.randomseed, math.random
local floor, type, sub = math.floor, type, string.sub

-- Readings are whole numbers. They are noted as a value and how often in a row it was read, so a busy loop is cheap.
local function noted(notes, read)
  local recorded, at, used = #notes, 1, 0
  return function()
    if at < recorded then
      local value = notes[at]
      used = used + 1
      if used == notes[at + 1] then at, used = at + 2, 0 end
      return value
    end
    local value, last = read(), #notes
    if notes[last - 1] == value then
      notes[last] = notes[last] + 1
    else
      notes[last + 1], notes[last + 2] = value, 1
    end
    return value
  end
end

-- `notes` is a table that this goes on filling.
return function(environment, seed, notes)
  for _, name in ipairs({ "time", "clock", "memory" }) do notes[name] = notes[name] or {} end
  local now = noted(notes.time, os.time)
  local memory = noted(notes.memory, function() return floor(collectgarbage("count")) end)
  local spent_before, origin = notes.clock[#notes.clock - 1] or 0, nil
  local milliseconds = noted(notes.clock, function()
    origin = origin or os.clock()
    return spent_before + floor((os.clock() - origin) * 1000)
  end)

  environment.os = {
    difftime = os.difftime,
    clock = function() return milliseconds() / 1000 end,
    time = function(date) return date and os.time(date) or now() end,
    -- Always UTC, since the next worker may be in another time zone.
    date = function(format, time)
      format = format or "%c"
      if type(format) == "string" and sub(format, 1, 1) ~= "!" then format = "!" .. format end
      return os.date(format, time or now())
    end,
  }

  function environment.collectgarbage(option, ...)
    if option == "count" then return memory() + 0.0 end
    return collectgarbage(option, ...)
  end

  randomseed(seed)
  function environment.math.randomseed(...)
    if ... == nil then return randomseed(random(0)) end
    return randomseed(...)
  end
end
