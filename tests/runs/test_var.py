from decimal import Decimal

import pytest

from tests.harness.clients import ok
from tests.harness.runs import Run


def test_var_is_seeded_by_the_host_and_its_final_value_is_the_answer(chat):
    run = Run(
        chat,
        """
        var.gold = var.gold + 5
        var.party = { 'Ines', { name = 'Okoro', hurt = false } }
        var.party[2].hurt = true
        var.absent_is_nil = var.nothing == nil
        var.spent = nil
        """,
        vars={"gold": 10, "spent": 1},
    )
    assert run.result == {"gold": 15, "party": ["Ines", {"name": "Okoro", "hurt": True}], "absent_is_nil": True}
    assert run.refresh().vars == run.result
    assert Run(chat, "var.leaked = var.gold ~= nil").result == {"leaked": False}


def test_what_the_program_leaves_alone_comes_back_unchanged(chat):
    seeded = '{"z":[],"y":{},"x":null,"w":[1,null,0.10],"v":123456789012345678901234567890,"u":"竜"}'
    body = f'{{"source": "tools.call(\'user_input\') var.t = var.w[3]", "vars": {seeded}}}'
    started = ok(chat.post("/runs", content=body))
    answer = chat.post(f"/runs/{started['id']}/input", {"text": ""})
    assert seeded[:-1] in answer.text
    assert ok(answer)["vars"]["t"] == Decimal("0.1")


def test_var_behaves_like_a_table(chat):
    run = Run(
        chat,
        """
        var.list = { 3, 1, 2 }
        table.insert(var.list, 1, 9)
        table.sort(var.list)
        table.remove(var.list, 1)
        var.list[#var.list + 1] = 10
        local seen = {}
        for key, value in pairs(var.map) do seen[#seen + 1] = key .. #value end
        for _, value in ipairs(var.list) do seen[#seen + 1] = value end
        var.seen = table.concat(seen, ' ') .. ' ' .. next(var.map) .. ' ' .. table.concat(var.list, '+')
        var.encoded = json.encode({ inner = var.list })
        var.emptied = { 1 }
        table.remove(var.emptied)
        var.fresh = json.array()

        var.crew = { { age = 40 }, { age = 20 } }
        local elder = var.crew[1]
        table.sort(var.crew, function(a, b) return a.age < b.age end)
        elder.age = 41
        """,
        vars={"map": {"b": [1, 2], "a": []}},
    )
    assert run.result == {
        "map": {"b": [1, 2], "a": []},
        "list": [2, 3, 9, 10],
        "seen": "a0 b2 2 3 9 10 a 2+3+9+10",
        "encoded": '{"inner":[2,3,9,10]}',
        "emptied": [],
        "fresh": [],
        "crew": [{"age": 20}, {"age": 41}],
    }


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("var.f = print", "var.f is a function"),
        ("var.a.b = coroutine.create(print)", "var.a.b is a thread"),
        ("var.x = { y = { 1, { z = print } } }", "var.x.y[2].z is a function"),
        ("local held = var.seeded.inner held.f = print", "var.seeded.inner.f is a function"),
        ("for _, held in pairs(var.seeded) do held.f = print end", "var.seeded.inner.f is a function"),
        ("table.insert(var.list, print)", "var.list[3] is a function"),
        ("rawset(var.a, 'b', print)", "var.a.b is a function"),
        ("var.a.n = 0 / 0", "var.a.n is not a finite number"),
        (r"var.a.s = '\xff'", "var.a.s is not valid UTF-8"),
        ("var.a[true] = 1", "var.a[true] has a boolean as its key"),
        ("var.list[4] = 1", "var.list[4] would leave a gap"),
        ("var.list[1] = nil", "var.list[1] would leave a gap"),
        ("var.list.name = 1", "var.list.name would mix"),
        ("var.x = { 1, name = 2 }", "var.x.name would mix"),
        ("var.seeded[1] = 1", "var.seeded[1] would mix"),
        ("local t = {} t.again = t var.x = t", "var.x.again would contain itself"),
        ("var.a.me = var.a", "var.a.me would contain itself"),
        ("var.seeded.inner.top = { var }", "would contain itself"),
        ("local t = {} for _ = 1, 70 do t = { t } end var.x = t", "limit json_depth"),
        ("var = {}", "write var.<field> instead"),
        ("_G.var = nil", "write var.<field> instead"),
        ("rawset(_G, 'var', 1)", "write var.<field> instead"),
        ("setmetatable(var, nil)", "protected metatable"),
    ],
)
def test_a_bad_write_is_refused_at_its_line_and_changes_nothing(chat, statement, cause):
    run = Run(chat, f"var.a = {{}}\nvar.list = {{ 1, 2 }}\n{statement}\nvar.late = 1", vars={"seeded": {"inner": {}}})
    assert run.error.startswith("program:3: ")
    assert cause in run.error
    assert run.vars == {"seeded": {"inner": {}}, "a": {}, "list": [1, 2]}


def test_an_assigned_table_is_copied_so_the_original_is_no_way_around_the_guard(chat):
    assert Run(chat, "local t = { n = 1 } var.t, var.u = t, { t, t } t.n = print").result == {
        "t": {"n": 1},
        "u": [{"n": 1}, {"n": 1}],
    }


def test_var_has_a_size_limit(operator):
    run = Run(operator.tenant(custom_store_bytes=100).chat(), "var.big = ('x'):rep(200)")
    assert "limit custom_store_bytes" in run.error
