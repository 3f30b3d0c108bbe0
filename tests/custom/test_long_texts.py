"""Texts of many MiB either arrive whole or meet a limit that the error names."""

import pytest

from tests.custom.sources import agent_file

MIB = 1 << 20
SCRIPT = """export async function onToolCall(_, { unit, times, use }, store, studio) {
  const text = unit.repeat(times);
  if (use === "return") return text;
  if (use === "keep") return void (store.text = text);
  if (use === "stumble") await studio.files.write("f", text, () => {}).catch(() => {});
  await studio.files.write("f", use === "stumble" ? "short" : text);
}"""
CODE = {
    "javascript": SCRIPT,
    "python": """async def on_tool_call(_, args, store, studio):
    text, use = args["unit"] * args["times"], args["use"]
    if use == "return":
        return text
    if use == "keep":
        return store.update(text=text)
    if use == "stumble":
        try:
            await studio.files.write("f", text, print)
        except TypeError:
            text = "short"
    await studio.files.write("f", text)""",
    "lua": """function on_tool_call(_, args, store, studio)
  local text = args.unit:rep(args.times)
  if args.use == "return" then return text end
  if args.use == "keep" then store.text = text return end
  if args.use == "stumble" and not pcall(studio.files.write, "f", text, print) then text = "short" end
  return studio.files.write("f", text)
end""",
}


@pytest.fixture(params=CODE)
def chat_with(request, operator):
    files = agent_file(request.param, "t.a", "@tool go", CODE[request.param])
    return lambda **limits: operator.tenant(cpu_seconds=30, **limits).chat("t.a", files=files)


def test_a_file_of_the_largest_size_can_be_written_in_one_call(chat_with):
    chat = chat_with()
    chat.call("go", unit="123456789012345\n", times=MIB, use="write")
    assert chat.get("/files/t.a/f").content == b"123456789012345\n" * MIB


def test_no_character_is_cut_on_the_way(chat_with):
    chat = chat_with()
    chat.call("go", unit="😀竜", times=400_000, use="write")
    assert chat.get("/files/t.a/f").content == ("😀竜" * 400_000).encode()


@pytest.mark.parametrize("size", [17, 40])
def test_a_longer_text_is_refused_by_the_limit_on_files(chat_with, size):
    chat = chat_with(memory_bytes=128 * MIB)
    assert "limit agent_files_bytes" in chat.refusal("go", unit="x" * 1024, times=size * 1024, use="write")
    assert chat.get("/files/t.a/f").status_code == 404


def test_nothing_of_a_failed_call_reaches_the_next(chat_with):
    chat = chat_with()
    chat.call("go", unit="x" * 1024, times=2048, use="stumble")
    assert chat.get("/files/t.a/f").text == "short"


@pytest.mark.parametrize("use", ["return", "keep"])
def test_running_out_of_memory_is_not_called_a_crash(chat_with, use):
    chat = chat_with(memory_bytes=16 * MIB, custom_store_bytes=MIB)
    for size in (2, 3, 4, 6, 30):
        refusal = chat.refusal("go", unit="x" * 1024, times=size * 1024, use=use)
        assert any(cause in refusal for cause in ("16 MiB of memory", "256,000 characters", "custom_store_bytes"))
