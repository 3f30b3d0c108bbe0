-- JSON for Lua, such that whatever a program leaves alone is written back as it was read.
--
-- A table cannot say whether it is an array or an object, the order of its keys, which of them were null, or
-- how a number was spelled. Those facts are kept beside each decoded table.

local byte, find, format, gsub, match, sub =
  string.byte, string.find, string.format, string.gsub, string.match, string.sub
local concat, sort, math_type, utf8_len = table.concat, table.sort, math.type, utf8.len
local next, type, tonumber, error = next, type, tonumber, error

local MAX_DEPTH = 200
local NO_KEYS = {}

local json = {}

-- Stands for null inside arrays, where nil would leave a hole. In objects, null reads as nil.
local null = setmetatable({}, { __tostring = function() return "null" end, __metatable = false })
json.null = null

local function weak() return setmetatable({}, { __mode = "k" }) end
local arrays = weak() -- table -> true
local key_orders = weak() -- table -> list of keys
local null_keys = weak() -- table -> set of keys
local spellings = weak() -- table -> key -> a number's text

-- table -> a function that fetches the members which it lacks as yet
local completions = weak()
json.completions = completions

local function note(facts, container, key, fact)
  local known = facts[container] or {}
  facts[container], known[key] = known, fact
end

-- Marks a table as an array, which matters only while it is empty.
function json.array(items)
  items = items or {}
  arrays[items] = true
  return items
end

local function float_text(number)
  local text = format("%.14g", number)
  for digits = 15, 17 do
    if tonumber(text) == number then break end
    text = format("%." .. digits .. "g", number)
  end
  return text
end

-- Decoding

local UNESCAPED = {
  ['"'] = '"', ["\\"] = "\\", ["/"] = "/", b = "\b", f = "\f", n = "\n", r = "\r", t = "\t",
}

local function malformed(at)
  error("the text is not JSON at byte " .. at, 0)
end

local function read_escape(text, at)
  local simple = UNESCAPED[sub(text, at + 1, at + 1)]
  if simple then return simple, at + 2 end
  local code = tonumber(match(text, "^u(%x%x%x%x)", at + 1) or malformed(at), 16)
  local low = code >= 0xD800 and code < 0xDC00 and match(text, "^\\u([dD][c-fC-F]%x%x)", at + 6)
  if not low then return utf8.char(code), at + 6 end
  return utf8.char(0x10000 + (code - 0xD800) * 0x400 + tonumber(low, 16) - 0xDC00), at + 12
end

local function read_string(text, at)
  local plain, after = match(text, '^"([^"\\]*)"()', at)
  if plain then return plain, after end
  if byte(text, at) ~= 34 then malformed(at) end
  local parts = {}
  at = at + 1
  while true do
    local stop = find(text, '["\\]', at) or malformed(at)
    parts[#parts + 1] = sub(text, at, stop - 1)
    if byte(text, stop) == 34 then return concat(parts), stop + 1 end
    parts[#parts + 1], at = read_escape(text, stop)
  end
end

local function skip_space(text, at)
  local character = byte(text, at)
  if character and character <= 32 then
    at = match(text, "^[ \t\r\n]*()", at)
    character = byte(text, at)
  end
  return character, at
end

local function read_key(text, at)
  local key, after = match(text, '^"([^"\\]*)":()', at)
  if key then return key, after end
  local character
  character, at = skip_space(text, at)
  key, at = read_string(text, at)
  character, at = skip_space(text, at)
  if character ~= 58 then malformed(at) end
  return key, at + 1
end

-- Records of one kind share a list of keys, which would otherwise take as much memory as each record.
local latest_orders = setmetatable({}, { __mode = "v" }) -- first key -> list of keys

local function shared_order(keys)
  local latest = latest_orders[keys[1]]
  local same = latest and #latest == #keys
  for index = 2, #keys do same = same and latest[index] == keys[index] end
  if same then return latest end
  latest_orders[keys[1]] = keys
  return keys
end

local read_value

local function read_array(text, at)
  local array, count, character = json.array(), 0, nil
  character, at = skip_space(text, at + 1)
  if character == 93 then return array, at + 1 end
  repeat
    count = count + 1
    array[count], at = read_value(text, at, array, count)
    character, at = skip_space(text, at)
    at = at + 1
  until character ~= 44
  if character ~= 93 then malformed(at - 1) end
  return array, at
end

local function read_object(text, at)
  local object, character, key, value = {}, nil, nil, nil
  character, at = skip_space(text, at + 1)
  if character == 125 then return object, at + 1 end
  local keys = {}
  repeat
    key, at = read_key(text, at)
    value, at = read_value(text, at, object, key)
    if object[key] == nil then keys[#keys + 1] = key end
    if value == null then note(null_keys, object, key, true) else object[key] = value end
    character, at = skip_space(text, at)
    at = at + 1
  until character ~= 44
  if character ~= 125 then malformed(at - 1) end
  key_orders[object] = shared_order(keys)
  return object, at
end

local LITERALS = { ["true"] = true, ["false"] = false, null = null }

function read_value(text, at, container, key)
  local character
  character, at = skip_space(text, at)
  if character == 34 then return read_string(text, at) end
  if character == 123 then return read_object(text, at) end
  if character == 91 then return read_array(text, at) end
  local word, after = match(text, "^([%w.+-]+)()", at)
  if LITERALS[word] ~= nil then return LITERALS[word], after end
  local number = tonumber(word) or malformed(at)
  if container and math_type(number) == "float" and float_text(number) ~= word then
    note(spellings, container, key, word)
  end
  return number, after
end

function json.decode(text)
  -- A file that was saved on Windows can begin with a byte order mark.
  local value, at = read_value(text, sub(text, 1, 3) == "\u{FEFF}" and 4 or 1)
  if skip_space(text, at) then malformed(at) end
  if value ~= null then return value end
  return nil
end

-- Encoding

local ESCAPED = {
  ['"'] = '\\"', ["\\"] = "\\\\", ["\b"] = "\\b", ["\f"] = "\\f", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t",
}
for code = 0, 31 do
  ESCAPED[string.char(code)] = ESCAPED[string.char(code)] or format("\\u%04x", code)
end

-- A string as JSON, whether or not it is valid UTF-8.
local function quote(text)
  return '"' .. gsub(text, '[\0-\31"\\]', ESCAPED) .. '"'
end
json.quote = quote

local function refuse(path, depth, problem)
  local parts = { path[0] }
  for index = 1, depth do
    local key = path[index]
    parts[index + 1] = type(key) == "string" and "." .. key or "[" .. key .. "]"
  end
  error(concat(parts) .. " " .. problem, 0)
end

local function has_only(object, keys)
  local key
  for index = 1, #keys do
    key = next(object, key)
    if key == nil or rawget(object, keys[index]) == nil then return false end
  end
  return next(object, key) == nil
end

-- Keys that were read keep their order, and new ones follow, sorted. Gives nothing for an array.
local function object_keys(value, path, depth)
  local order, nulls = key_orders[value] or NO_KEYS, null_keys[value]
  if #order > 0 and not nulls and has_only(value, order) then return order, #order end
  local names, indexes = 0, 0
  for key in next, value do
    if type(key) == "string" then
      names = names + 1
    elseif math_type(key) == "integer" and key >= 1 then
      indexes = indexes + 1
    else
      refuse(path, depth, "has the key " .. tostring(key) .. ", but JSON keys are strings")
    end
  end
  if indexes > 0 and names > 0 then refuse(path, depth, "mixes list items with named keys") end
  for index = 1, indexes do
    if rawget(value, index) == nil then
      refuse(path, depth, "is a list with no item " .. index .. "; use string keys, or json.null for a gap")
    end
  end
  if indexes > 0 then return nil, indexes end

  local keys, listed = {}, {}
  for index = 1, #order do
    local key = order[index]
    if not listed[key] and (rawget(value, key) ~= nil or (nulls and nulls[key])) then
      keys[#keys + 1], listed[key] = key, true
    end
  end
  if #keys == names and not nulls then return keys, names end
  local added = {}
  for key in next, value do
    if not listed[key] then added[#added + 1] = key end
  end
  sort(added)
  table.move(added, 1, #added, #keys + 1, keys)
  return keys, #keys
end

-- `open` is the set of tables being written, and `labels` has the text before the value of each key met so far.
local function write(value, path, depth, open, labels, spelling)
  local kind = type(value)
  if kind == "string" then
    if not utf8_len(value) then refuse(path, depth, "is not valid UTF-8 text") end
    return quote(value)
  elseif kind == "number" then
    if math_type(value) == "integer" then return format("%d", value) end
    if spelling and tonumber(spelling) == value then return spelling end
    if value ~= value or value == math.huge or value == -math.huge then
      refuse(path, depth, "is not a finite number, so JSON cannot hold it")
    end
    return float_text(value)
  elseif kind == "boolean" then
    return value and "true" or "false"
  elseif value == nil or rawequal(value, null) then
    return "null"
  elseif kind ~= "table" then
    refuse(path, depth, "is a " .. kind .. ", which JSON cannot hold")
  end

  if completions[value] then completions[value]() end
  if next(value) == nil and not null_keys[value] then return arrays[value] and "[]" or "{}" end
  if open[value] then refuse(path, depth, "contains itself") end
  if depth >= MAX_DEPTH then refuse(path, depth, "is nested more than " .. MAX_DEPTH .. " levels deep") end
  open[value] = true
  local keys, count = object_keys(value, path, depth)
  local parts, spelled = {}, spellings[value]
  for index = 1, count do
    local key = keys and keys[index] or index
    path[depth + 1] = key
    local text = write(rawget(value, key), path, depth + 1, open, labels, spelled and spelled[key])
    if keys and not labels[key] then labels[key] = write(key, path, depth + 1) .. ":" end
    parts[index] = keys and labels[key] .. text or text
  end
  open[value] = nil
  return keys and "{" .. concat(parts, ",") .. "}" or "[" .. concat(parts, ",") .. "]"
end

-- An error names the offending place, starting from `name`: "store.items[2].use is a function, ...".
function json.encode(value, name)
  return write(value, { [0] = name or "value" }, 0, {}, {})
end

return json
