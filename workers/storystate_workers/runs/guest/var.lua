-- `var`: tables that only ever hold JSON. A program gets an empty guard in place of each, which checks every write.

local sandbox = ...
local json = sandbox.json
local null, encode = json.null, json.encode
local next, type, pcall, rawget, rawequal, setmetatable = next, type, pcall, rawget, rawequal, setmetatable
local math_type, tointeger = math.type, math.tointeger

local function weak() return setmetatable({}, { __mode = "k" }) end

local function is_table(value) return type(value) == "table" and not rawequal(value, null) end

-- `fail` raises an error at the program's line. Gives the guard of `root`, and functions that see through guards.
return function(root, max_depth, order, fail, on_write)
  local contents = weak() -- guard -> its table
  local guards = weak() -- table -> its guard
  -- A table can be in several places. Errors name the one through which it was last reached.
  local paths, depths = weak(), weak()
  local GUARD = { __metatable = "var" }

  local function path_to(path, key)
    return type(key) == "string" and path .. "." .. key or path .. "[" .. order.tostring(key) .. "]"
  end

  local function guard_of(content, path, depth)
    local guard = guards[content] or setmetatable({}, GUARD)
    guards[content], contents[guard], paths[guard], depths[guard] = guard, content, path, depth
    return guard
  end

  local function check_scalar(value, path)
    local fits, problem = pcall(encode, value, path)
    if not fits then fail(problem) end
  end

  local function check_key(content, key, length, path)
    if type(key) == "string" then
      if not utf8.len(key) then fail(path .. " cannot have a key that is not valid UTF-8 text") end
      if length > 0 then fail(path_to(path, key) .. " would mix a named key with list items") end
    elseif math_type(key) ~= "integer" or rawequal(content, root) then
      fail(path_to(path, key) .. " has a " .. type(key) .. " as its key, but JSON keys are strings")
    elseif length == 0 and type(next(content)) == "string" then
      fail(path_to(path, key) .. " would mix a list item with named keys")
    elseif key < 1 or key > length + 1 then
      fail(path_to(path, key) .. " would leave a gap in a list; use string keys, or json.null for a gap")
    end
  end

  local function check_nesting(value, path, depth, open)
    if open[value] then fail(path .. " would contain itself, and JSON cannot hold a cycle") end
    if depth > max_depth then fail(path .. " is nested more than " .. max_depth .. " levels deep (limit json_depth)") end
  end

  -- A table that is in `var` already holds only JSON, but may lead back to where it is being put.
  local function check_guarded(content, path, depth, open)
    check_nesting(content, path, depth, open)
    for key, item in order.next, content do
      if is_table(item) then check_guarded(item, path_to(path, key), depth + 1, open) end
    end
  end

  -- What to keep for a value. The program's own tables are copied, since it could change them unguarded.
  local function admit(value, path, depth, open)
    if not is_table(value) then
      check_scalar(value, path)
      return value
    elseif contents[value] then
      check_guarded(contents[value], path, depth, open)
      return contents[value]
    end
    check_nesting(value, path, depth, open)
    open[value] = true
    local copy, keys = {}, order.keys(value)
    for index = 1, #keys do
      local key = keys[index]
      check_key(copy, key, #copy, path)
      copy[key] = admit(rawget(value, key), path_to(path, key), depth + 1, open)
    end
    open[value] = nil
    if copy[1] ~= nil or (#keys == 0 and encode(value) == "[]") then json.array(copy) end
    return copy
  end

  function GUARD.__index(guard, key)
    local value = contents[guard][key]
    if not is_table(value) then return value end
    return guard_of(value, path_to(paths[guard], key), depths[guard] + 1)
  end

  function GUARD.__newindex(guard, key, value)
    local content, path = contents[guard], paths[guard]
    key = math_type(key) and tointeger(key) or key
    if value ~= nil then
      check_key(content, key, #content, path)
      content[key] = admit(value, path_to(path, key), depths[guard] + 1, { [content] = true })
      if key == 1 then json.array(content) end
    elseif content[key] ~= nil then
      if type(key) == "number" and key < #content then
        fail(path_to(path, key) .. " would leave a gap in a list; use table.remove, or json.null for a gap")
      end
      content[key] = nil
    end
    on_write()
  end

  function GUARD.__len(guard) return #contents[guard] end

  local seen_through = {}

  function seen_through.is_guard(value) return contents[value] ~= nil end

  local function through_guards(step)
    return function(container, key)
      if not contents[container] then return step(container, key) end
      key = step(contents[container], key)
      if key == nil then return nil end
      return key, container[key]
    end
  end

  seen_through.next = through_guards(order.next)

  function seen_through.iterator() return through_guards(order.iterator()) end

  -- The value with each guard in it replaced by its table, for encoding. Only what holds a guard is copied.
  local function unguarded(value, open)
    if contents[value] then return contents[value] end
    if not is_table(value) or open[value] then return value end
    open[value] = true
    local copy, differs = {}, false
    for key, item in next, value do
      copy[key] = unguarded(item, open)
      differs = differs or (is_table(item) and not rawequal(copy[key], item))
    end
    open[value] = nil
    return differs and copy or value
  end

  function seen_through.unguarded(value) return is_table(value) and unguarded(value, {}) or value end

  return guard_of(root, "var", 1), seen_through
end
