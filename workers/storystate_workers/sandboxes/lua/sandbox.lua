-- What every Lua prelude builds on: a restricted environment, host calls, and errors with their lines.

local json, python_host = ...
local getinfo = debug.getinfo

local sandbox = { json = json, gethook = debug.gethook, sethook = debug.sethook }

local GLOBALS = {
  "_VERSION", "assert", "collectgarbage", "error", "getmetatable", "ipairs", "next", "pairs", "pcall",
  "rawequal", "rawget", "rawlen", "rawset", "select", "setmetatable", "tonumber", "tostring", "type",
  "xpcall", "coroutine", "math", "string", "table", "utf8",
}
local clock = { clock = os.clock, date = os.date, difftime = os.difftime, time = os.time }

-- No program is given the real globals. Should one find them, there is nothing to take.
for _, name in ipairs({ "debug", "dofile", "io", "loadfile", "os", "package", "python", "require" }) do
  _G[name] = nil
end
string.dump = nil

-- Globals for a tenant's program. Bytecode can corrupt the interpreter, so `load` takes only text.
function sandbox.environment()
  local environment = {
    os = clock,
    json = { array = json.array, decode = json.decode, encode = json.encode, null = json.null },
  }
  for _, name in ipairs(GLOBALS) do environment[name] = _G[name] end
  environment._G = environment
  function environment.load(chunk, name, _, globals)
    return load(chunk, name, "t", globals or environment)
  end
  return environment
end

-- Blocks until the worker answers. Gives `true, value` or `false, message`.
function sandbox.call_host(name, ...)
  -- Text crosses as it is, in both directions. Escaping a large file here would take many times its size.
  local arguments, kinds = table.pack(...), ""
  for index = 1, arguments.n do
    local is_text = type(arguments[index]) == "string" and utf8.len(arguments[index])
    if not is_text then arguments[index] = json.encode(arguments[index], "argument " .. index) end
    kinds = kinds .. (is_text and "t" or "j")
  end
  -- A Python exception must not reach the program, to which it would be an object of the host's.
  local reached, answer, is_text = pcall(python_host, name, kinds, table.unpack(arguments, 1, arguments.n))
  if not reached then error("not enough memory", 0) end
  if is_text then return true, answer end
  answer = json.decode(answer)
  if answer.error then return false, answer.error end
  return true, answer.value
end

local PIECE_BYTES = 1024 * 1024

-- Sends all but the end of a long text ahead of its call, cut between characters, and gives that end.
function sandbox.send_ahead(call, position, text)
  local from = 1
  while #text - from >= PIECE_BYTES do
    local next_from = utf8.offset(text, 0, from + PIECE_BYTES)
    call("piece", position, text:sub(from, next_from - 1))
    from = next_from
  end
  return text:sub(from)
end

-- Values as `print` would show them, as valid UTF-8.
function sandbox.printed(...)
  local parts = table.pack(...)
  for index = 1, parts.n do parts[index] = tostring(parts[index]) end
  local text = table.concat(parts, "\t")
  return utf8.len(text) and text or (text:gsub("[\128-\255]", "?"))
end

local CHUNK = "=program"

-- Compiles a tenant's source, or raises its syntax error.
function sandbox.load(source, environment)
  local chunk, problem = load(source, CHUNK, "t", environment)
  return chunk or error(problem, 0)
end

-- The line that the program has reached, if it is running.
function sandbox.current_line()
  for level = 2, 200 do
    local frame = getinfo(level, "Sl")
    if not frame then return nil end
    if frame.source == CHUNK then return frame.currentline end
  end
end

local function fault_of(problem)
  if type(problem) == "table" and type(problem.message) == "string" then problem = problem.message end
  local is_data, as_json = pcall(json.encode, problem)
  local is_plain = type(problem) == "table" and (json.completions[problem] or not getmetatable(problem))
  local text = is_plain and is_data and as_json or tostring(problem)
  local line, message = text:match("^program:(%d+): (.*)")
  return { line = tonumber(line) or sandbox.current_line(), message = message or text }
end

-- As pcall, but a failure is `{line, message, outOfMemory}`.
function sandbox.protect(action, ...)
  local succeeded, result = xpcall(action, fault_of, ...)
  -- Lua calls no handler when memory runs out, or when the handler itself fails.
  if not succeeded and type(result) ~= "table" then result = { message = tostring(result) } end
  if not succeeded then result.outOfMemory = result.message == "not enough memory" end
  return succeeded, result
end

return sandbox
