--[[
@agent mychar.starter
@description Draws a random line from a file. List it in config.json once for each file:
  {"id": "mychar.rumours", "implementation": "mychar.starter", "contextFile": ".rumours.txt"}
  The tool takes its name from the entry's id, here rumours.

@tool draw
@tool-description Draw an entry at random. None comes up twice until all have been drawn.
@debug true
]]

local function undrawn(text, drawn)
  local seen, left = {}, {}
  for _, entry in ipairs(drawn) do seen[entry] = true end
  for line in text:gmatch("[^\n]+") do
    local entry = line:match("^%s*(.-)%s*$")
    if entry ~= "" and not seen[entry] then left[#left + 1] = entry end
  end
  return left
end

function on_tool_call(tool_name, args, store, studio, context)
  local text = studio.context.readFile(context.config.contextFile):await()

  -- Each entry of config.json has a store of its own.
  if not store.drawn or #undrawn(text, store.drawn) == 0 then store.drawn = json.array() end
  local left = undrawn(text, store.drawn)
  if #left == 0 then return "The file has no entries." end
  local entry = left[math.random(#left)]
  table.insert(store.drawn, entry)
  return entry
end
