-- The prelude for runs: builds `store`, `var`, `log`, `tools` and `events`, and runs the program.

local sandbox, order, install_readings, guard_var, drafts_of = ...
local json, call_host = sandbox.json, sandbox.call_host
local concat, pack, unpack, format = table.concat, table.pack, table.unpack, string.format

local FILE_CALLS = { "write", "append", "str_replace", "delete", "read", "read_numbered", "glob", "exists" }
local CHECKPOINT = "checkpoint"
local OUT_OF_MEMORY = "not enough memory"

local function fail(message)
  local line = sandbox.current_line()
  error(line and format("program:%d: %s", line, message) or message, 0)
end

local function expect_table(name, value)
  if type(value) ~= "table" then fail(format("bad argument #1 to '%s' (table expected, got %s)", name, type(value))) end
end

local function is_text(value) return type(value) == "string" and utf8.len(value) ~= nil end

local function install_order(environment, var)
  environment.tostring, string.format = order.tostring, order.format

  function environment.setmetatable(container, metatable)
    expect_table("setmetatable", container)
    return order.setmetatable(container, metatable)
  end

  function environment.next(container, key)
    expect_table("next", container)
    return var.next(container, key)
  end

  function environment.pairs(container)
    expect_table("pairs", container)
    local iterate, state, first = pairs(container)
    if iterate == next then return var.iterator(), state, first end
    return iterate, state, first
  end

  function table.sort(list, before)
    expect_table("sort", list)
    order.sort(list, before)
  end
end

-- `var` is not among the globals' own fields, so that assigning to it can be noticed.
local function install_var(environment, guard, var)
  local function set_global(_, name, value)
    if name == "var" then fail("the global var cannot be reassigned; write var.<field> instead") end
    return rawset(environment, name, value)
  end
  setmetatable(environment, { __index = { var = guard }, __newindex = set_global, __metatable = "globals" })

  function environment.rawset(container, key, value)
    if rawequal(container, environment) then return set_global(container, key, value) end
    if not var.is_guard(container) then return rawset(container, key, value) end
    container[key] = value
    return container
  end

  function environment.rawget(container, key)
    if var.is_guard(container) then return container[key] end
    return rawget(container, key)
  end

  function environment.rawlen(value) return var.is_guard(value) and #value or rawlen(value) end

  function environment.json.encode(value, name) return json.encode(var.unguarded(value), name) end
end

local function install_store(environment, ask)
  environment.store = {}
  for _, name in ipairs(FILE_CALLS) do
    environment.store[name] = function(...)
      -- What JSON cannot carry is sent as `false`, so that the worker refuses the call and notes it like any other.
      local arguments = pack(...)
      for index = 1, arguments.n do
        local value = arguments[index]
        local fits = value == nil or is_text(value) or (type(value) == "number" and value - value == 0)
        if not fits then arguments[index] = value == math.huge and math.maxinteger end
      end
      return ask("store." .. name, unpack(arguments, 1, arguments.n))
    end
  end
end

local function input_arguments(encoded, prompt)
  if encoded == "[]" then return "{}" end
  if encoded:byte() ~= ("{"):byte() or not (prompt == nil or prompt == json.null or type(prompt) == "string") then
    fail("user_input takes {} or { prompt = <a string> }")
  end
  return encoded
end

local function install_calls(environment, ask, var)
  local function log(...)
    local count, message = select("#", ...), ...
    if count ~= 1 then fail("log takes exactly one argument, and got " .. count) end
    if type(message) ~= "string" then fail("log takes a UTF-8 string, and got a " .. type(message)) end
    if not is_text(message) then fail("log takes a UTF-8 string, and this one is not valid UTF-8") end
    ask("log", message)
  end
  environment.log = log

  function environment.print(...)
    local parts = pack(...)
    for index = 1, parts.n do parts[index] = order.tostring(parts[index]) end
    log(concat(parts, " "))
  end

  environment.tools = {
    call = function(name, args)
      if not is_text(name) then fail("tools.call takes a tool's name first") end
      if args ~= nil and type(args) ~= "table" then fail("tools.call takes the tool's arguments as a table") end
      local fits, encoded = pcall(json.encode, var.unguarded(args or {}), "args")
      if not fits then fail("tools.call: " .. encoded) end
      if name == "user_input" then encoded = input_arguments(encoded, args and args.prompt) end
      return ask("tools.call", name, encoded)
    end,
  }

  environment.events = {
    read = function(after)
      after = after == nil and 0 or math.type(after) and math.tointeger(after)
      if not after or after < 0 then fail("events.read takes the seq of an event, or nothing") end
      return ask("events.read", after)
    end,
  }
end

local function run(source, variables, options)
  local calls_until_live, owe_draft = options.calls_until_live, drafts_of(variables)

  local function call(name, ...)
    local succeeded, result = call_host(name, ...)
    if not succeeded and result == CHECKPOINT then
      -- If the run is to stop here, the worker ends this process instead of answering.
      call_host(CHECKPOINT, variables, options.readings)
      succeeded, result = call_host(name, ...)
    end
    calls_until_live = calls_until_live - 1
    if not succeeded then fail(result) end
    return result
  end

  local function ask(name, ...)
    local arguments = pack(...)
    for position = 1, arguments.n do
      local value = arguments[position]
      if type(value) == "string" then arguments[position] = sandbox.send_ahead(call, position, value) end
    end
    return call(name, unpack(arguments, 1, arguments.n))
  end

  local function on_write()
    if calls_until_live <= 0 then owe_draft() end
  end

  local environment = sandbox.environment()
  local guard, var = guard_var(variables, options.max_depth, order, fail, on_write)
  install_readings(environment, options.seed, options.readings)
  install_order(environment, var)
  install_store(environment, ask)
  install_calls(environment, ask, var)
  install_var(environment, guard, var)
  sandbox.load(source, environment)()
end

local function finish(variables, fault)
  -- The prelude's own lines mean nothing to an author.
  local message = fault and sandbox.printed((fault.message:sub(1, 2000):gsub("^%l+%.lua:%d+: ", "")))
  call_host("finish", variables, message, fault and fault.line, message == OUT_OF_MEMORY)
end

return function(source, vars_json, options_json)
  local variables = json.decode(vars_json)
  local _, fault = sandbox.protect(run, source, variables, json.decode(options_json))
  local reported, problem = sandbox.protect(finish, variables, fault)
  if not reported then finish(nil, fault or problem) end
end
