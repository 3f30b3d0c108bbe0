"""Checking the field names in a JMESPath condition, to which a misspelt one is merely null.

The condition is only parsed here. It is evaluated in a sandbox.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.lexer import Lexer

from storystate import exact_json
from storystate_workers.agents.agent_db.table import Field, Table
from storystate_workers.engine.failures import AgentError

# Nodes whose children each apply to the result of the one before. Fields look through arrays, as these do.
_CHAINS = {"subexpression", "index_expression", "projection", "pipe", "flatten"}
_UNCHANGED = {"identity", "current", "index", "slice"}


class Checked(NamedTuple):
    # With field names in the case that the records have.
    condition: str
    # The keys of a record that it reads, or None if it uses the record as a whole.
    keys: set[str] | None
    # The fields that it puts in order with a number.
    ordered: Sequence[Field] = ()


def checked_condition(written: str, table: Table) -> Checked:
    condition = written.strip()
    if condition.startswith("[?") and condition.endswith("]"):
        condition = condition[2:-1]
    checker = _Checker(table)
    try:
        checker.use(jmespath.compile(condition).parsed, table.root)
    except JMESPathError as error:
        cause = str(error).splitlines()[0][:300].removesuffix(", for expression:").rstrip(":")
        raise AgentError(
            f"The JMESPath filter is not valid: {cause}. Give what goes inside [?...], with 'text' in single quotes "
            "and `5` in backticks."
        ) from None
    except RecursionError:
        raise AgentError("The JMESPath filter is nested too deeply. Use a simpler one.") from None
    return Checked(checker.corrected(condition), None if checker.uses_whole_record else checker.keys, checker.ordered)


class _Checker:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._spellings: dict[str, set[str]] = {}
        self.keys: set[str] = set()
        self.ordered: list[Field] = []
        self.uses_whole_record = False

    def use(self, node: Any, current: Field | None) -> Field | None:
        """For a node whose value is consumed, rather than looked into."""
        field = self.result_of(node, current)
        self.uses_whole_record |= field is self._table.root
        return field

    def result_of(self, node: Any, current: Field | None) -> Field | None:
        """The field that the node evaluates to, or None for anything that is computed."""
        kind, children = node["type"], node["children"]
        if kind in _UNCHANGED:
            return current
        if kind == "field":
            return current and self._child(current, node["value"])
        if kind in _CHAINS:
            for child in children:
                current = self.result_of(child, current)
            return current
        if kind == "filter_projection":
            elements = self.result_of(children[0], current)
            self.use(children[2], elements)
            return self.result_of(children[1], elements)
        if kind == "comparator":
            fields = [self.use(child, current) for child in children]
            _require_alike(fields, children)
            if node["value"] not in ("eq", "ne") and any(map(_is_number, children)):
                self.ordered += [field for field in fields if field and field not in self.ordered]
        elif kind != "expref":
            for child in children[:1] if kind == "value_projection" else children:
                self.use(child, current)
        return None

    def corrected(self, condition: str) -> str:
        tokens: list[Any] = list(Lexer().tokenize(condition))
        for token, following in reversed(list(pairwise(tokens))):
            if token["type"].endswith("_identifier") and following["type"] != "lparen":
                (name, *others) = self._spellings.get(token["value"], [token["value"]])
                if others:
                    raise AgentError(f"`{token['value']}` could be `{name}` or `{others[0]}`. Write the exact case.")
                quoted = exact_json.encode(name).decode()
                if name != token["value"]:
                    condition = condition[: token["start"]] + quoted + condition[following["start"] :]
        return condition

    def _child(self, parent: Field, name: str) -> Field:
        path = ".".join((*parent.keys, name))
        spellings = [name, *(field.keys[-1] for field in self._table.fields_at(path))]
        found = [parent.children[key] for key in spellings if key in parent.children]
        if not found:
            missing = self._table.no_such_field(path)
            raise AgentError(f"{missing} In JMESPath, 'text' takes single quotes, and `5` and `true` take backticks.")
        self._spellings.setdefault(name, set()).add(found[0].keys[-1])
        self.keys.add(found[0].keys[0])
        return found[0]


def _is_number(node: Any) -> bool:
    return bool(node["type"] == "literal" and isinstance(node["value"], int | float))


def _require_alike(fields: list[Field | None], nodes: list[Any]) -> None:
    """JMESPath would find no record whose number is more than, or equal to, `'200'`."""
    for field, other in zip(fields, reversed(nodes), strict=True):
        is_text = other["type"] == "literal" and isinstance(other["value"], str)
        if is_text and field and field.kinds - {"null"} == {"number"}:
            raise AgentError(f"{field.path} holds numbers, not text. Write a number in backticks, as in `5`.")
