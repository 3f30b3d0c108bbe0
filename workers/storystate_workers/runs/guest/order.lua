-- Takes the process out of what a program sees. Lua orders table keys by hashes that are seeded from addresses and
-- the time, prints addresses, and picks sorting pivots by the clock. None of that would repeat in a replay.

local next, type, rawget, rawset, rawequal = next, type, rawget, rawset, rawequal
local setmetatable, tostring = setmetatable, tostring
local concat, move, pack, sort, unpack = table.concat, table.move, table.pack, table.sort, table.unpack
local find, format, gsub, sub = string.find, string.format, string.gsub, string.sub

local order = {}

local function weak() return setmetatable({}, { __mode = "k" }) end

local IS_OBJECT = { table = true, ["function"] = true, thread = true }

-- Objects are numbered when they are first given a metatable, printed or iterated over.
local numbers, last_number = weak(), 0

local function number_of(object)
  if not numbers[object] then
    last_number = last_number + 1
    numbers[object] = last_number
  end
  return numbers[object]
end

-- Lua promises no time by which garbage is collected, and the time differs in a replay. So here finalizers never run,
-- and weak tables keep their entries.
function order.setmetatable(object, metatable)
  number_of(object)
  if type(metatable) == "table" then
    rawset(metatable, "__gc", nil)
    rawset(metatable, "__mode", nil)
  end
  return setmetatable(object, metatable)
end

function order.tostring(...)
  local text, value = tostring(...), ...
  if not IS_OBJECT[type(value)] then return text end
  local address = format(": %p", value)
  if sub(text, -#address) ~= address then return text end
  return format("%s: 0x%08x", sub(text, 1, -#address - 1), number_of(value))
end

function order.format(pattern, ...)
  local values = pack(...)
  if type(pattern) == "string" and find(pattern, "%%[-%d]*p") then
    pattern = gsub(pattern, "(%%[-%d]*)(.)", function(start, letter) return letter == "p" and start .. "s" end)
  end
  for index = 1, values.n do
    if IS_OBJECT[type(values[index])] then values[index] = order.tostring(values[index]) end
  end
  return format(pattern, unpack(values, 1, values.n))
end

local function outline(value, depth)
  if not IS_OBJECT[type(value)] then return tostring(value) end
  if numbers[value] then return "#" .. numbers[value] end
  if depth == 0 or type(value) ~= "table" then return type(value) end
  local parts = {}
  for key, item in next, value do parts[#parts + 1] = outline(key, 0) .. "=" .. outline(item, depth - 1) end
  sort(parts)
  return "{" .. concat(parts, ",") .. "}"
end

-- Lua does not tell which object was made first, so new ones are numbered by what they hold and map to.
local function sort_objects(objects, container)
  local new, outlines = {}, {}
  for index = 1, #objects do
    local object = objects[index]
    if not numbers[object] then
      new[#new + 1], outlines[object] = object, outline(rawget(container, object), 2) .. outline(object, 2)
    end
  end
  sort(new, function(one, other) return outlines[one] < outlines[other] end)
  for index = 1, #new do number_of(new[index]) end
  sort(objects, function(one, other) return numbers[one] < numbers[other] end)
end

local RANKS = { number = 1, string = 2, boolean = 3, table = 4, ["function"] = 4, thread = 4 }

local function precedes(one, other)
  local rank, other_rank = RANKS[type(one)], RANKS[type(other)]
  if rank ~= other_rank then return rank < other_rank end
  if rank <= 2 then return one < other end
  if rank == 3 then return other and not one end
  return number_of(one) < number_of(other)
end

-- Numbers, strings, booleans, then objects.
function order.keys(container)
  local groups = { {}, {}, {}, {} }
  for key in next, container do
    local group = groups[RANKS[type(key)]]
    group[#group + 1] = key
  end
  local keys = groups[1]
  sort(keys)
  sort(groups[2])
  sort(groups[3], precedes)
  if groups[4][1] then sort_objects(groups[4], container) end
  for rank = 2, 4 do move(groups[rank], 1, #groups[rank], #keys + 1, keys) end
  return keys
end

local function first_key(container)
  local first
  for key in next, container do
    if IS_OBJECT[type(key)] then return order.keys(container)[1] end
    if first == nil or precedes(key, first) then first = key end
  end
  return first
end

-- A search, because the key may have been removed since it was visited.
local function index_after(keys, key)
  local low, high = 1, #keys + 1
  while low < high do
    local middle = (low + high) // 2
    if precedes(key, keys[middle]) then high = middle else low = middle + 1 end
  end
  return low
end

-- A `next` for one traversal, which sorts the keys once whatever else looks at the table meanwhile.
function order.iterator()
  local keys, at
  return function(container, key)
    if key == nil or not keys then keys, at = order.keys(container), 0 end
    for index = rawequal(keys[at], key) and at + 1 or index_after(keys, key), #keys do
      local value = rawget(container, keys[index])
      if value ~= nil then
        at = index
        return keys[index], value
      end
    end
    return nil
  end
end

local iterators = weak()

function order.next(container, key)
  if key == nil then
    iterators[container], key = nil, first_key(container)
    if key == nil then return nil end
    return key, rawget(container, key)
  end
  local iterator = iterators[container] or order.iterator()
  local following, value = iterator(container, key)
  iterators[container] = following ~= nil and iterator or nil
  return following, value
end

local function less(one, other) return one < other end

-- A merge sort, so items that compare equal keep their order.
function order.sort(list, before)
  before = before or less
  local count, width = #list, 1
  local from, to = move(list, 1, count, 1, {}), {}
  while width < count do
    for start = 1, count, 2 * width do
      local middle, stop = start + width, start + 2 * width - 1
      if stop > count then stop = count end
      local left, right = start, middle
      for index = start, stop do
        if left == middle or (right <= stop and before(from[right], from[left])) then
          to[index], right = from[right], right + 1
        else
          to[index], left = from[left], left + 1
        end
      end
    end
    from, to, width = to, from, 2 * width
  end
  move(from, 1, count, 1, list)
end

return order
