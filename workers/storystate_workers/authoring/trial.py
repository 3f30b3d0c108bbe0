"""Runs a character from disk through the real engine, in a conversation that is never committed."""

import difflib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from storystate import exact_json
from storystate.contracts.characters import CONFIG_FILE, CharacterView, Diagnostic
from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.contracts.prompts import Spoken, Unrecorded
from storystate.errors import Invalid
from storystate.projects import project_files
from storystate.settings import Settings
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state import debug_log
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.record import ConversationRecord
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.authoring.models import ask_model
from storystate_workers.authoring.turn_hooks import TURN_HOOKS
from storystate_workers.characters.compiling import active_character
from storystate_workers.characters.saving import examine
from storystate_workers.custom.loading import AGENTS_FOLDER
from storystate_workers.custom.manifest import parse_manifest
from storystate_workers.engine.config import parse_config
from storystate_workers.engine.defaults import seed
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.preload import preload
from storystate_workers.engine.scene import Scene
from storystate_workers.engine.services import Services
from storystate_workers.engine.texts import Unreadable, read_json, read_text
from storystate_workers.sandboxes.languages import language_of

AUTHOR = Caller(tenant="author", namespace="author", limits=Limits())
# Nothing is read or written here that was saved, so no connection is ever opened.
NO_REDIS = "unix:///dev/null"


@dataclass
class Trial:
    ok: bool
    result: str
    toasts: list[str]
    log: list[str]
    changes: list[str]
    diagnostics: list[Diagnostic]


async def check(path: Path) -> CharacterView:
    async with _opened(path) as (services, files):
        return await examine(services, AUTHOR, files)


async def attempt(
    path: Path,
    name: str | None,
    arguments: str,
    stores_file: Path | None,
    model_reply: str | None,
    messages: Sequence[Spoken] = (),
) -> Trial:
    """`messages` are the chat so far."""
    async with _opened(path, model_reply) as (services, files):
        view = await examine(services, AUTHOR, files)
        scene = await _new_scene(services, files, view)
        scene.unrecorded = Unrecorded([*messages], len(messages))
        if stores_file:
            await _restore(scene, stores_file)
        before = await _stores(scene)
        ok, result = await _use(scene, name, arguments)
        after = await _stores(scene)
        await scene.save(Transaction())
        entries = reversed((await debug_log.read(scene.conversation.records)).entries)
    if stores_file:
        _save(stores_file, after)
    log = [
        entry.result if entry.kind == "log" else f"{entry.name}: {entry.result}"
        for entry in entries
        if entry.kind in ("log", "callModel", "grantedTool") or not entry.ok
    ]
    changes = [line for agent in after for line in _difference(agent, before[agent], after[agent])]
    return Trial(ok, result, [toast.text for toast in scene.toasts], log, changes, view.diagnostics)


@asynccontextmanager
async def _opened(path: Path, model_reply: str | None = None) -> AsyncIterator[tuple[Services, CharacterFiles]]:
    settings = Settings(redis_url=NO_REDIS, allow_unconfined=True)
    async with Services(settings, offline_model=partial(ask_model, model_reply)) as services:
        files = CharacterFiles(services.database, AUTHOR, "character", saved=None)
        for name, content in _project(path).items():
            files.put(name, content)
        yield services, files


def _project(path: Path) -> dict[str, bytes]:
    """An agent file brings the character around it, if there is one, and is used even if it is not listed."""
    if path.is_dir():
        return project_files(path)
    language = language_of(path.name)
    if language is None:
        raise Invalid(f"{path} is neither a character's folder nor an agent file.")
    agents = path.absolute().parent
    in_character = agents.name == AGENTS_FOLDER and (agents.parent / CONFIG_FILE).is_file()
    files = project_files(agents.parent) if in_character else {CONFIG_FILE: b"{}"}
    content = files[f"{AGENTS_FOLDER}/{path.name}"] = path.read_bytes()
    try:
        agent_id = parse_manifest(read_text(path.name, content), language).agent
    except Unreadable as error:
        raise Invalid(str(error)) from None
    config = parse_config(files[CONFIG_FILE])
    if agent_id is not None and agent_id not in config.custom_code:
        listed = [*(entry.config for entry in config.entries), agent_id]
        files[CONFIG_FILE] = exact_json.encode(config.document | {"agents": listed})
    return files


async def _new_scene(services: Services, files: CharacterFiles, view: CharacterView) -> Scene:
    character = await active_character(files, view)
    record = ConversationRecord(id="conversation", character=files.id, user=None)
    conversation = await Conversation.create(services.database, AUTHOR, record, character_version="")
    for agent in character.agents:
        agent.debug = True
        await seed(character, agent.id, conversation.state, AUTHOR.limits)
    return await Scene.open(services, conversation, character)


async def _use(scene: Scene, name: str | None, arguments: str) -> tuple[bool, str]:
    if name is None:
        loaded = await preload(scene, None)
        return not any(block.error for block in loaded.blocks), loaded.context
    if name in TURN_HOOKS and name not in scene.character.tools:
        return await TURN_HOOKS[name](scene, arguments)
    if name.startswith("@") or (name in scene.character.commands and name not in scene.character.tools):
        outcome = await scene.run_command(f"{name} {arguments}".strip())
    else:
        outcome = await scene.call_tool(name, arguments)
    return outcome.ok, outcome.text


async def _stores(scene: Scene) -> dict[str, bytes]:
    return {agent.id: await (await scene.store_of(agent.id)).dump() for agent in scene.character.agents}


def _read_stores(path: Path) -> dict[str, object]:
    try:
        stores = read_json(str(path), path.read_bytes(), AUTHOR.limits.json_depth + 1) if path.exists() else {}
    except Unreadable as error:
        raise Invalid(str(error)) from None
    if not isinstance(stores, dict):
        raise Invalid(f"{path} must hold a JSON object that has a store for each agent's id.")
    return stores


async def _restore(scene: Scene, path: Path) -> None:
    for agent_id, store in _read_stores(path).items():
        try:
            await (await scene.store_of(agent_id)).replace(exact_json.encode(store))
        except AgentError as error:
            raise Invalid(f"In {path}, the store of {agent_id} is wrong. {error}") from None


def _save(path: Path, stores: dict[str, bytes]) -> None:
    """The stores of agents that are inactive just now stay as they were."""
    document = _read_stores(path) | {agent_id: exact_json.decode(store) for agent_id, store in stores.items()}
    path.write_bytes(exact_json.as_file(document))


def _difference(agent_id: str, before: bytes, after: bytes) -> list[str]:
    old, new = (exact_json.pretty(store).decode().rstrip().split("\n") for store in (before, after))
    lines = list(difflib.unified_diff(old, new, lineterm="", n=2))[3:]
    return [agent_id, *("..." if line.startswith("@@") else line for line in lines)] if lines else []
