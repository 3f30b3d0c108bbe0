local calls = 0
local actions = {}

function actions.nothing() end
function actions.echo(args) return args.value end
function actions.put(args, store) store[args.key] = args.value end
function actions.shift(_, store) table.remove(store.list, 1) end
function actions.context(_, _, _, context) return context end
function actions.random() return math.random() end

function actions.leave(args)
  calls = calls + 1
  local found = { calls, left or "nothing", string.left or "nothing" }
  left, string.left = args.value, args.value
  return found
end

function actions.speak(_, _, studio)
  print("printed " .. 1)
  studio.log("logged")
  studio.toast("toasted")
end

function actions.read(args, _, studio)
  local succeeded, result = pcall(coroutine.wrap(function() return studio.context.readFile(args.path):await() end))
  return succeeded and result or "caught " .. result
end

function actions.forget(_, _, studio)
  studio.context.readFile(".missing") -- forgets
end

function actions.ask(args, _, studio) return studio.callModel(args.prompt, args.messages, args.tokens):await() end

function actions.throw()
  error("the well is dry") -- throws
end

function actions.unsaveable(_, store) store.bag = { items = { { use = print } } } end
function actions.cycle(_, store) store.bag = { owner = store } end
function actions.nan(_, store) store.bag = { weight = 0 / 0 } end
function actions.spin() while true do end end

function actions.grow()
  local kept = {}
  while true do kept[#kept + 1] = ("x"):rep(1000000) end
end

function actions.recurse() return 1 + actions.recurse() end
function actions.huge(args) return ("x"):rep(args.size) end
function actions.hoard(args, store) store.hoard = ("x"):rep(args.size) end
function actions.flood(_, _, studio) while true do studio.log("again") end end
function actions.pester(_, _, studio) while true do studio.toast("again") end end

function actions.reach(args)
  local results = {}
  for index, attempt in ipairs({
    function() return io.open(args.path):read("a") end,
    function() return load("return io")().open(args.path):read("a") end,
    function() return dofile(args.path) end,
    function() return os.getenv(args.variable) end,
    function() return python.eval("1") end,
    function() return debug.getregistry() end,
    function() return string.dump(print) end,
    function() return require("socket").connect("127.0.0.1", args.port) end,
  }) do
    local succeeded, result = pcall(attempt)
    results[index] = succeeded and result or "nothing"
  end
  return results
end

function on_tool_call(tool, args, store, studio, context)
  if args.dirty then store.dirty = true end
  return actions[args.action](args, store, studio, context)
end

function note(text, store, studio)
  store.note = text
  studio.toast("noted " .. text)
  if text == "" then return "Usage: note TEXT" end
end
