"""Agent files for the tests."""

from pathlib import Path

SUFFIXES = {"javascript": "js", "typescript": "ts", "python": "py", "lua": "lua"}

PROBE = "test.probe"
PROBE_TAGS = """@tool probe
@tool-params {"properties": {"action": {"type": "string"}, "size": {"type": "integer", "minimum": 0}},
  "required": ["action"]}
@command @note note
@debug true"""

# Compiling drops these lines, so an error's line is right only if it is mapped back.
TYPES = "interface Unused {\n  name: string;\n}\n\n"


def commented(text, language):
    if language == "python":
        return f'"""{text}"""'
    if language == "lua":
        return f"--[[{text}]]"
    return "/**" + text.replace("\n", "\n * ") + "*/"


def agent_file(language, agent_id, tags, code):
    """`{path: source}`. The id is on line 2, the tags begin on line 3, and the code two lines after them."""
    source = commented(f"\n@agent {agent_id}\n{tags}\n", language) + "\n" + code
    return {f"agents/{agent_id.partition('.')[2]}.{SUFFIXES[language]}": source}


def probe_file(language, tags=""):
    """One agent, the same in every language, that does whichever action it is asked to."""
    suffix, types = ("js", TYPES) if language == "typescript" else (SUFFIXES[language], "")
    code = Path(__file__).with_name("probe").joinpath(f"probe.{suffix}").read_text()
    return agent_file(language, PROBE, f"{PROBE_TAGS}\n{tags}", types + code)


def place_of(files, words):
    """`path:line` of these words in the only file."""
    ((path, source),) = files.items()
    return f"{path}:{source[: source.index(words)].count(chr(10)) + 1}"
