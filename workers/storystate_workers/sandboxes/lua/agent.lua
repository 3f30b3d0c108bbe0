-- The prelude for custom agents: builds `studio`, loads the agent and calls one of its hooks.

local sandbox = ...
local json = sandbox.json

local FILE_CALLS = { "write", "append", "str_replace", "delete", "read", "read_numbered", "glob", "exists" }
local LONG_ANSWER_BYTES = 1 << 20

-- Whether the worker may hold pieces of a call that was never made.
local pieces_are_left = false

local function send_piece(...)
  pieces_are_left = true
  sandbox.call_host(...)
end

local function call_host(name, ...)
  if pieces_are_left then sandbox.call_host("dropPieces") end
  local arguments = table.pack(...)
  for position = 1, arguments.n do
    local value = arguments[position]
    if type(value) == "string" and utf8.len(value) then
      arguments[position] = sandbox.send_ahead(send_piece, position, value)
    end
  end
  local succeeded, result = sandbox.call_host(name, table.unpack(arguments, 1, arguments.n))
  pieces_are_left = false
  return succeeded, result
end

-- Lua's own errors then say "a promise value" where `:await()` was forgotten.
local Promise = { __name = "promise" }

-- Bridge calls that failed. One that is never awaited fails the hook, so that a lost write is never silent.
local failures = {}

-- The call is made at once and `:await()` hands over its outcome. As nothing yields, awaiting works inside
-- pcall, the agent's own coroutines and callbacks from C.
local function awaited(name)
  return function(...)
    local succeeded, result = call_host(name, ...)
    local failure = not succeeded and { message = result, line = sandbox.current_line() }
    if failure then failures[#failures + 1] = failure end
    return setmetatable({
      await = function()
        if not failure then return result end
        failure.awaited = true
        error(result, 0)
      end,
    }, Promise)
  end
end

local function notice(name)
  return function(...) call_host(name, sandbox.printed(...)) end
end

local studio = {
  log = notice("log"),
  toast = notice("toast"),
  callModel = awaited("callModel"),
  context = { readFile = awaited("context.readFile") },
  messages = { recent = awaited("messages.recent") },
  tools = { call = awaited("tools.call") },
  files = {},
}
for _, name in ipairs(FILE_CALLS) do studio.files[name] = awaited("files." .. name) end

local function functions_of(environment)
  local names = json.array()
  for name, value in next, environment do
    if type(name) == "string" and type(value) == "function" then names[#names + 1] = name end
  end
  return names
end

-- Has the store fetch each member that was set aside when that is first used. Gives a function that puts the
-- stand-ins of the others back.
local function fetch_on_use(store, stand_ins)
  local function fetch(_, key)
    if stand_ins[key] == nil then return nil end
    local _, member = sandbox.call_host("storeMember", stand_ins[key])
    sandbox.call_host("codeBegins")
    store[key] = member
    return member
  end
  local function replace(_, key, value)
    if stand_ins[key] then stand_ins[key] = nil end
    rawset(store, key, value)
  end
  local function fetch_all()
    for key in next, stand_ins do fetch(store, key) end
    return next, store, nil
  end

  for key in next, stand_ins do store[key] = nil end
  setmetatable(store, { __index = fetch, __newindex = replace, __pairs = fetch_all })
  json.completions[store] = fetch_all
  return function()
    json.completions[store] = nil
    for key, stand_in in next, stand_ins do rawset(store, key, stand_in) end
  end
end

local function invoke(request, store_json)
  local store = json.decode(store_json)
  local put_back = next(request.standIns) and fetch_on_use(store, request.standIns)
  sandbox.call_host("codeBegins")
  local environment = sandbox.environment()
  environment.print = studio.log
  sandbox.load(request.source, environment)()
  if not request.hook then return json.encode({ functions = functions_of(environment) }) .. "\n" end

  local arguments = request.arguments
  table.move({ store, studio, request.context }, 1, 3, #arguments + 1, arguments)
  local value = environment[request.hook](table.unpack(arguments))
  if getmetatable(value) == Promise then value = value:await() end
  for _, failure in ipairs(failures) do
    if not failure.awaited then
      error(failure.line and ("program:%d: %s"):format(failure.line, failure.message) or failure.message, 0)
    end
  end
  local result = type(value) == "string" and json.quote(value) or json.encode(value, "the result")
  sandbox.call_host("codeEnds")
  if put_back then put_back() end
  return '{"value":' .. result .. "}\n" .. json.encode(store, "store")
end

return function(invocation, store_json)
  local succeeded, result = sandbox.protect(invoke, json.decode(invocation), store_json)
  -- Lua collects when it runs short itself, but not when the host does in copying a long answer.
  if succeeded and #result > LONG_ANSWER_BYTES then collectgarbage() end
  if succeeded then return result end
  return ('{"fault":{"line":%s,"message":%s,"outOfMemory":%s}}\n'):format(
    result.line or "null", json.quote(result.message), result.outOfMemory
  )
end
