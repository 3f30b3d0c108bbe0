--[[
@agent mychar.starter
@description Keeps the promises that characters have made.

@tool note_promise
@tool-description Record a promise as soon as someone makes one.
@tool-params {
  "type": "object",
  "properties": {
    "who": {"type": "string", "description": "Who made the promise"},
    "what": {"type": "string", "description": "What they promised to do"}
  },
  "required": ["who", "what"]
}

@command @release release NUMBER: let someone off a promise
@preload true
@debug true
]]

-- The text that the model sees before the conversation, or nil for none.
function on_load(store)
  local lines = { "## Promises" }
  for number, promise in ipairs(store.promises or {}) do
    lines[#lines + 1] = ("%d. %s: %s"):format(number, promise.who, promise.what)
  end
  return #lines > 1 and table.concat(lines, "\n") or nil
end

-- The arguments already match @tool-params. The model reads what this returns.
function on_tool_call(tool_name, args, store, studio)
  store.promises = store.promises or {}
  table.insert(store.promises, { who = args.who, what = args.what })
  studio.log(#store.promises .. " promises are open")
  return "Noted the promise that " .. args.who .. " made."
end

-- Return nothing for success, or a string that says how to use the command.
function release(args, store, studio)
  local number = tonumber(args)
  if not (store.promises and store.promises[number]) then return "Usage: release NUMBER" end
  studio.toast(table.remove(store.promises, number).who .. " is released.")
end
