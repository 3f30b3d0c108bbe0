"""One agent file with its libraries: checking it, and calling its functions in a sandbox."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TypeVar

from msgspec.structs import replace

from storystate.contracts.characters import Diagnostic, TurnHook
from storystate.contracts.jobs import Caller
from storystate_workers.custom.manifest import MAX_MISTAKES, Manifest
from storystate_workers.custom.turn_hooks import find_turn_hooks
from storystate_workers.engine.sandboxing import TenantSandbox
from storystate_workers.engine.services import Services
from storystate_workers.engine.texts import unseen_in
from storystate_workers.sandboxes.hooks import Compiled, Fault, Invocation, Outcome, Script
from storystate_workers.sandboxes.languages import Language
from storystate_workers.sandboxes.limits import Killed, Limits, NoSeccomp
from storystate_workers.sandboxes.patterns.client import BadPattern
from storystate_workers.sandboxes.pool import HostHandler, no_host_calls

T = TypeVar("T")

LONGEST_MESSAGE = 2000
LONGEST_NAME = 100
KEPT_NAMES = 200


class Faulted(Exception):
    """The file does not load, or its code threw or passed a limit."""

    def __init__(self, fault: Fault) -> None:
        self.fault = replace(fault, message=fault.message[:LONGEST_MESSAGE])


@dataclass
class Program:
    """Entries of the config that have the same implementation share one."""

    script: Script
    language: Language
    manifest: Manifest
    libraries: list[Script]
    turn_hooks: list[TurnHook] = field(default_factory=list, init=False)
    """Known once the file has been checked."""
    _compiled: Compiled | None = field(default=None, init=False)
    _functions: list[str] | None = field(default=None, init=False)
    _diagnostics: list[Diagnostic] | None = field(default=None, init=False)

    async def function_names(self, sandbox: TenantSandbox) -> list[str]:
        """Finding out runs the file's top level, so that too happens in a sandbox."""
        if self._functions is None:
            found = (await self.call(sandbox, None)).functions
            # This is cached with the character, and the file decides how much there is.
            hooks = (self.language.load_hook, self.language.message_hook, self.language.reply_hook)
            wanted = {*hooks, *(name for name, _, _ in self._needs())}
            others = [name for name in found[:KEPT_NAMES] if len(name) <= LONGEST_NAME]
            self._functions = [*wanted.intersection(found), *others]
        return self._functions

    async def call(
        self,
        sandbox: TenantSandbox,
        hook: str | None,
        host: HostHandler = no_host_calls,
        **given: bytes | None,
    ) -> Outcome:
        """`given` holds the further fields of an `Invocation`."""
        compiled = await self._compile(sandbox)
        script = Script(self.script.path, compiled.source)
        request = replace(Invocation(script=script, libraries=self.libraries, hook=hook), **given)
        request.code_cpu_seconds = sandbox.limits.cpu_seconds
        limits = sandbox.limits.allowing_for_store(request.store)
        outcome = await self._run(sandbox, self.language.engine, request, Outcome, limits, host)
        if fault := outcome.fault:
            if fault.path == script.path and fault.line and 0 < fault.line <= len(compiled.lines):
                fault = replace(fault, line=compiled.lines[fault.line - 1])
            raise Faulted(fault)
        return outcome

    async def check(self, services: Services, caller: Caller) -> list[Diagnostic]:
        if self._diagnostics is None:
            sandbox = TenantSandbox(services, caller)
            try:
                functions = await self.function_names(sandbox)
                found = self._missing_functions(functions) + self._find_turn_hooks(functions)
                found += await self._bad_schemas(sandbox)
            except Faulted as failure:
                found = [self._diagnostic(failure.fault)]
            except (BadPattern, NoSeccomp) as error:
                found = [self._error(None, str(error))]
            self._diagnostics = found
        return self._diagnostics

    async def _compile(self, sandbox: TenantSandbox) -> Compiled:
        if self.language.compiler is None:
            return Compiled(source=self.script.source)
        if self._compiled is None:
            limits = sandbox.limits.allowing_for(len(self.script.source))
            self._compiled = await self._run(sandbox, self.language.compiler, self.script, Compiled, limits)
        if self._compiled.fault:
            raise Faulted(self._compiled.fault)
        return self._compiled

    async def _run(
        self,
        sandbox: TenantSandbox,
        engine: str,
        request: object,
        answer: type[T],
        limits: Limits,
        host: HostHandler = no_host_calls,
    ) -> T:
        try:
            return await sandbox.call(engine, request, answer, limits, host)
        except Killed as error:
            # The author knows the tenant's limits, and not what was added to them.
            cause = Killed(error.reason, sandbox.limits)
            raise Faulted(Fault(self.script.path, None, f"The agent was stopped: {cause}.")) from None

    def _needs(self) -> list[tuple[str, str, int]]:
        """Each function that the manifest calls for, with the tag that does and its line."""
        manifest = self.manifest
        needs = [(command.function, f"@command {command.word}", command.line) for command in manifest.commands]
        if manifest.tools:
            needs.append((self.language.tool_hook, "@tool", manifest.tools[0].line))
        if manifest.preload:
            needs.append((self.language.load_hook, "@preload", manifest.lines["preload"]))
        return needs

    def _missing_functions(self, functions: list[str]) -> list[Diagnostic]:
        found = []
        for name, tag, line in [need for need in self._needs() if need[0] not in functions][:MAX_MISTAKES]:
            close = get_close_matches(name[:LONGEST_NAME], functions[-KEPT_NAMES:], 1)
            hint = f" The file has {close[0]}." if close else ""
            message = f"{tag} needs the function {name}, which must be {self.language.export_hint}.{hint}"
            found.append(self._error(line, message))
        return found

    def _find_turn_hooks(self, functions: list[str]) -> list[Diagnostic]:
        self.turn_hooks, mistakes = find_turn_hooks(self.script.source, self.language, self.manifest, functions)
        return [Diagnostic(self.script.path, each.line, each.severity, each.message) for each in mistakes]

    async def _bad_schemas(self, sandbox: TenantSandbox) -> list[Diagnostic]:
        tools = [tool for tool in self.manifest.tools if tool.parameters_line is not None]
        if not tools:
            return []
        patterns = await sandbox.patterns()
        problems = await patterns.check_schemas([tool.parameters for tool in tools])
        return [
            self._error(tool.parameters_line, f"@tool-params of {tool.name} is not a usable JSON Schema: {problem}")
            for tool, problem in zip(tools, problems, strict=True)
            if problem
        ]

    def _diagnostic(self, fault: Fault) -> Diagnostic:
        source = next((each.source for each in (self.script, *self.libraries) if each.path == fault.path), "")
        line = "".join(source.split("\n")[fault.line - 1 : fault.line]) if fault.line else ""
        return Diagnostic(fault.path, fault.line, "error", fault.message + unseen_in(line))

    def _error(self, line: int | None, message: str) -> Diagnostic:
        return Diagnostic(self.script.path, line, "error", message)
