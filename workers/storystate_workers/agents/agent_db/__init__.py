import asyncio
from decimal import Decimal
from typing import Annotated, Any

from msgspec import Meta

from storystate.contracts.characters import Diagnostic
from storystate.contracts.jobs import Caller
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.agents.agent_db import answers
from storystate_workers.agents.agent_db.filters import parse_filter
from storystate_workers.agents.agent_db.jmespath_fields import checked_condition
from storystate_workers.agents.agent_db.selection import select
from storystate_workers.agents.agent_db.table import MAX_PATH_LENGTH, Column, Table
from storystate_workers.agents.agent_db.uncompared import Uncompared
from storystate_workers.engine.agent import Context
from storystate_workers.engine.builtin import BuiltIn, tool
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.context_file import ContextFile
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.patterns import SandboxedPatterns
from storystate_workers.engine.services import Services

DEFAULT_RECORDS = 10
MOST_RECORDS = 50

QUERY_SYNTAX = (
    "One `field: value` condition to a line, all of which must hold, or * for every record. Values: red (equal), "
    "~red (contains), red... (starts with), ...red (ends with), !red (not), >300, <=5, 200..400, [a, b] (one of), "
    "null. Indent conditions under `or:` or `and:` to combine them. Nested fields are dotted, as in maker.name. "
    "An array matches if any element does. Case is ignored."
)
JMESPATH_SYNTAX = (
    "Instead of `query`, for what it cannot express: a JMESPath condition as it would stand inside [?...], such as "
    "contains(tags, 'rare') && price < `20`."
)
NO_RECORDS = "The file has no records. Of a JSON object only the first array is read, and a CSV file needs a header."

Name = Annotated[str, Meta(max_length=MAX_PATH_LENGTH)]


class AgentDb(BuiltIn):
    """Lets the model filter the records of a JSON or CSV file by their fields."""

    name = "studio.agent-db"
    reads_file = True
    composable = True
    guidance = (
        "Take facts and figures from your database tool, never from memory. If you do not know its fields, call it "
        "with schema: true first, and use distinct to see which values a field has. Filter with query, and name "
        "only the fields that you need."
    )

    def __init__(self, entry: AgentEntry, files: CharacterFiles) -> None:
        super().__init__(entry, files)
        self._file = ContextFile(entry, files, Table)

    def describe_instance(self, description: str) -> str:
        return f"Look up records in the database {self.entry.context_file}. {description}"

    async def check(self, services: Services, caller: Caller) -> list[Diagnostic]:
        if (faults := await self._file.check(caller)) or (await self._file.read(caller)).records:
            return faults
        return [Diagnostic(self._file.path, None, "warning", NO_RECORDS)]

    @tool
    async def look_up(
        self,
        context: Context[Any],
        query: Annotated[str, Meta(max_length=4000, description=QUERY_SYNTAX)] | None = None,
        jmes_path: Annotated[str, Meta(max_length=2000, description=JMESPATH_SYNTAX)] | None = None,
        schema: Annotated[bool, Meta(description="True to list the fields and their types.")] = False,
        distinct: Annotated[Name, Meta(description="A field whose different values are to be listed.")] | None = None,
        fields: Annotated[list[Name], Meta(max_length=100, description="Return only these fields.")] | None = None,
        max_results: Annotated[
            int, Meta(ge=1, description=f"How many records: {DEFAULT_RECORDS} unless given, up to {MOST_RECORDS}.")
        ]
        | None = None,
    ) -> str:
        """Give one of `query`, `jmesPath`, `schema` and `distinct`. A filter's answer has the total number of
        matches and the first records. Begin with `schema` if you do not know the fields.
        """
        modes = {"query": query, "jmesPath": jmes_path, "schema": schema, "distinct": distinct}
        if len(given := [f"`{name}`" for name, value in modes.items() if value]) > 1:
            raise AgentError(f"{' and '.join(given)} are mutually exclusive. Give one of them in each call.")
        limit = context.limits.tool_result_chars
        table = await self._file.read(context.caller)
        if schema:
            return await asyncio.to_thread(answers.schema, table, limit)
        if distinct:
            return await asyncio.to_thread(answers.distinct, table, table.column(distinct), max_results, limit)
        columns = [table.column(name) for name in fields or () if name != "*"]
        uncompared = Uncompared()
        if jmes_path:
            kept = await _kept_by_jmespath(context.patterns, table, jmes_path, uncompared)
        else:
            # A large file takes long through no fault of the query.
            cpu_seconds = context.limits.cpu_seconds * (1 + len(table.records) / 25_000)
            kept = await asyncio.to_thread(lambda: select(table, parse_filter(query or "*"), cpu_seconds, uncompared))
        most = min(max_results or DEFAULT_RECORDS, MOST_RECORDS)
        return await asyncio.to_thread(answers.records, table, kept, columns, most, limit, uncompared.note)


async def _kept_by_jmespath(
    patterns: SandboxedPatterns, table: Table, written: str, uncompared: Uncompared
) -> list[int]:
    """A sandbox lasts for one call, so it is sent only the fields that the condition reads, and no value twice."""
    condition, keys, ordered = checked_condition(written, table)
    for field in ordered:
        values = (value for found in map(Column([field]).values, table.records) for value in found)
        await asyncio.to_thread(uncompared.add, field.path, values, lambda value: type(value) in (int, Decimal))
    alike = await asyncio.to_thread(table.grouped_by, keys)
    passed = await patterns.filter(condition, b"[%b]" % b",".join(alike))
    groups = list(alike.values())
    return sorted(index for group in passed for index in groups[group])
