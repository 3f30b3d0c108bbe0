-- The Sunken Vault. It tells the story with `log`, keeps a journal in a file, and needs roll_dice and delta_stat.

local ROOMS = {
  stairs = {
    text = "Wet stairs end at black water.",
    exits = { north = "chapel", east = "vault" },
  },
  chapel = {
    text = "A drowned chapel. Something is scratched under the altar: try 'search'.",
    exits = { south = "stairs" },
  },
  vault = {
    text = "A bronze door with three numbered dials: try 'dial 123'.",
    exits = { west = "stairs" },
  },
}

-- An ordinary local. A replay draws the same number, so it outlives the process like everything else.
local combination = tostring(math.random(100, 999))

var.room = "stairs"
var.oil = var.oil or 12

local function look()
  local exits = {}
  for direction in pairs(ROOMS[var.room].exits) do exits[#exits + 1] = direction end
  log(ROOMS[var.room].text .. " Exits: " .. table.concat(exits, ", ") .. ".")
end

local function note(text)
  store.append("journal.txt", text .. "\n")
  log(text)
end

local verbs = { look = look }

function verbs.go(direction)
  local room = ROOMS[var.room].exits[direction]
  if not room then return log("There is no way through there.") end
  var.room = room
  look()
end

function verbs.search()
  if var.room ~= "chapel" then return log("You find only silt.") end
  note("Under the altar you read the number " .. combination .. ".")
end

function verbs.journal()
  for line in store.read_numbered("journal.txt"):gmatch("[^\n]+") do log(line) end
end

function verbs.dial(number)
  if var.room ~= "vault" then return log("There are no dials here.") end
  if number ~= combination then return log("The door holds.") end
  var.gold = json.decode(tools.call("roll_dice", { query = "3d20" })).total
  tools.call("delta_stat", { name = "gold", delta = var.gold, reason = "the sunken vault" })
  note("The door swings in. You carry out " .. var.gold .. " gold.")
end

local function help()
  log("Try: look, go north, search, journal, dial 123.")
end

store.write("journal.txt", "")
note("You light the lamp and climb down.")
look()

while var.oil > 0 and not var.gold do
  local answer = tools.call("user_input", { prompt = "Oil for " .. var.oil .. " moves. What now?" })
  local verb, rest = answer.text:lower():match("^%s*(%S*)%s*(%S*)")
  local action = verbs[verb] or help
  var.oil = var.oil - 1
  action(rest)
end

if not var.gold then note("The lamp gutters out, and you feel your way back up.") end
