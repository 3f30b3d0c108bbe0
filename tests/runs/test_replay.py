from tests.harness.clients import problem
from tests.harness.processes import wait_until
from tests.harness.runs import Run


def test_pairs_and_next_go_in_a_fixed_order(chat):
    source = """
    local t = { 'x', 'y', pear = 1, apple = 2, [-1] = 3, [2.5] = 4, [true] = 5, [false] = 6 }
    local by_pairs, by_next = {}, {}
    for key in pairs(t) do by_pairs[#by_pairs + 1] = tostring(key) end
    for key in next, t do
      by_next[#by_next + 1], t[key] = tostring(key), nil
      assert(next(t) ~= key)
    end
    var.pairs, var.next, var.emptied = table.concat(by_pairs, ' '), table.concat(by_next, ' '), next(t) == nil
    local custom = setmetatable({}, { __pairs = function() return ipairs({ 'own' }) end })
    for _, value in pairs(custom) do var.own = value end
    """
    order = "-1 1 2 2.5 apple pear false true"
    assert Run(chat, source).result == {"pairs": order, "next": order, "emptied": True, "own": "own"}


def test_a_traversal_is_not_disturbed_by_another_of_the_same_table(chat):
    source = """
    local t, seen = { a = 1, b = 2, c = 3 }, {}
    for outer in pairs(t) do
      for inner in pairs(t) do seen[#seen + 1] = outer .. inner end
      t[outer] = nil
    end
    var.seen = table.concat(seen, ' ')
    """
    assert Run(chat, source).result == {"seen": "aa ab ac bb bc cc"}


def test_the_collector_and_the_order_of_objects_do_not_show_in_a_replay(chat):
    source = """
    local Goblin, number_of, order, finalized = {}, {}, {}, false
    local horde, cache = {}, setmetatable({ {} }, { __mode = 'v' })
    setmetatable({}, { __gc = function() finalized = true end })
    for n = 1, 50 do
      local goblin = setmetatable({ hp = 5 }, Goblin)
      horde[goblin], number_of[goblin] = true, n
    end
    collectgarbage()
    for goblin in pairs(horde) do order[#order + 1] = number_of[goblin] end
    var.order, var.cached, var.finalized = order, #cache, finalized
    tools.call('user_input')
    """
    assert Run(chat, source).answer("").result == {"order": list(range(1, 51)), "cached": 1, "finalized": False}


def test_sorting_is_stable(chat):
    numbers = [(n * 7919) % 300 for n in range(300)]
    run = Run(chat, "table.sort(var.n, function(a, b) return a % 3 < b % 3 end)", vars={"n": numbers})
    assert run.result["n"] == sorted(numbers, key=lambda n: n % 3)


def test_each_run_draws_its_own_numbers(chat):
    assert len({Run(chat, "var.n = math.random(1 << 50)").result["n"] for _ in range(3)}) == 3


def test_the_clocks_move_on_after_a_replay(chat):
    source = """
    local function spin() local from = os.clock() repeat until os.clock() > from + 0.02 return os.clock() end
    var.clock = { spin() }
    tools.call('user_input')
    var.clock[2] = spin()
    var.epoch = os.date('%Y-%m-%d %H', 0)
    var.is_now = os.time() > 1700000000
    """
    result = Run(chat, source).answer("").result
    assert result["clock"][0] < result["clock"][1]
    assert (result["epoch"], result["is_now"]) == ("1970-01-01 00", True)


def test_a_replay_that_diverges_says_so_and_changes_nothing(operator):
    author = operator.tenant()
    chat = author.chat()
    # A program that asks how much memory it can get goes another way once the operator allows it less.
    fits = "local fits = pcall(string.rep, 'x', 10 << 20) "
    ask = " tools.call('user_input') store.write('f', 'resumed')"

    def allow(memory_bytes, is_enough):
        operator.limit(author, memory_bytes=memory_bytes)
        wait_until(lambda: Run(chat, fits + "var.fits = fits").result["fits"] is is_enough)

    runs = [
        (Run(chat, fits + "log(tostring(fits))" + ask), "call number 1 "),
        (Run(chat, fits + "var.fits = fits" + ask), "`var` is not as the run left it"),
        (Run(chat, fits + "log('same') if not fits then return end" + ask), "call number 2 "),
    ]
    allow(4 << 20, False)
    for run, cause in runs:
        before = run.state, run.events()
        assert f"replay diverged: {cause}" in problem(run.send("x"), 409)
        assert (run.refresh().state, run.events(), run.file("f")) == (*before, None)
    allow(None, True)
    assert [run.answer("x").status for run, _ in runs] == ["succeeded"] * 3


def test_a_replay_has_a_cpu_budget_of_its_own(operator):
    source = """
    while true do
      local text = tools.call('user_input').text
      repeat until text ~= 'forever'
      for _ = 1, tonumber(text) do end
    end
    """
    measure = "local n = 0 repeat for _ = 1, 1e5 do end n = n + 100000 until os.clock() > 0.03 var.n = n"
    chat = operator.tenant(run_cpu_seconds=0.1).chat()
    work, run, answered = str(Run(chat, measure).result["n"]), Run(chat, source), 0
    while (response := run.send(work)).is_success:
        assert response.json()["status"] == "waiting"
        answered += 1
    assert answered > 4, "more work in all than one stretch may do"
    assert "0.4 s of CPU time (4 × run_cpu_seconds)" in problem(response, 409)
    assert run.refresh().status == "waiting"
    assert "0.1 s of CPU time between waits" in Run(chat, source).answer("1").answer("forever").error


def test_a_run_that_has_read_too_much_to_replay_can_end_but_not_wait(chat):
    source = "store.write('f', ('x'):rep(3 << 20)) for _ = 1, 11 do store.read('f') end"
    assert Run(chat, source).status == "succeeded"
    assert "has read more than 32 MiB" in Run(chat, f"{source} tools.call('user_input')").error
