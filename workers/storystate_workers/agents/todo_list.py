from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

from storystate_workers.engine import ids
from storystate_workers.engine.agent import Context, Example
from storystate_workers.engine.budget import MOST_LISTED, Block, bullet, listing
from storystate_workers.engine.builtin import BuiltIn, command, tool, tracked, trimmed
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.paging import Offset, page
from storystate_workers.engine.parts import MAX_NAME_LENGTH, Item, Table, Title
from storystate_workers.engine.store import TypedStore

KEPT_CLOSED = 50
LISTED_CLOSED = 5

Priority = Literal["high", "medium", "low"]
Status = Literal["pending", "in_progress", "completed", "cancelled"]
TodoId = Annotated[Title, Meta(description="The todo's id, as listed under Todos.")]


class OpenTodo(Struct, forbid_unknown_fields=True):
    content: Title
    priority: Priority = "medium"
    status: Literal["pending", "in_progress"] = "pending"


class ClosedTodo(Struct, forbid_unknown_fields=True):
    content: Title
    priority: Priority = "medium"
    status: Literal["completed", "cancelled"] = "completed"


Todo = Item[OpenTodo] | Item[ClosedTodo]


class Todos(TypedStore):
    open = Table[OpenTodo](OpenTodo)
    closed = Table[ClosedTodo](ClosedTodo)
    items_move = True

    async def replace(self, document: bytes) -> None:
        await super().replace(document)
        await ids.check_apart(self.open, self.closed)

    async def view(self) -> dict[str, Any]:
        todos: list[Todo] = [*await self.open.items(), *await self.closed.items()]
        counts = Counter(todo.value.status for todo in todos)
        return {status: counts[status] for status in get_args(Status)}

    async def find(self, todo_id: str) -> Todo | None:
        return await self.open.find(todo_id) or await self.closed.find(todo_id)

    async def resolve(self, text: str) -> Todo:
        """Content that an open todo shares with a closed one means the open one."""
        if exact := await self.find(text):
            return exact
        content = attrgetter("content")
        found: Sequence[Todo] = await ids.candidates(self.open, text, content)
        if not found:
            found = await ids.candidates(self.closed, text, content)
        if len(found) == 1:
            return found[0]
        raise ids.ambiguous(text, found) if found else await ids.unknown(text, "todo", self.open, self.closed)


class TodoList(BuiltIn):
    """Practical tasks with priorities and statuses. Only the open ones take room in the context."""

    name = "studio.todo-list"
    store_type = Todos
    guidance = (
        "Open tasks are listed under Todos. When a piece of work has several steps, add each with add_todo. Mark "
        "a task in_progress with update_todo as it begins, and completed or cancelled as soon as it ends."
    )
    examples = (
        Example(
            "Remind me to oil the hinges.",
            "Noted.",
            "The player must oil the hinges. Changes: new task.",
            [("add_todo", {"content": "Oil the hinges"})],
        ),
    )

    async def load(self, context: Context[Todos], budget: int) -> Block | None:
        return await context.store.open.block("## Todos", _line, budget, "Read them with list_todos.")

    @tracked("There is a new practical task.")
    @tool
    async def add_todo(
        self,
        context: Context[Todos],
        content: Annotated[Title, Meta(description="What is to be done, in one line.")],
        id: Annotated[  # noqa: A002
            str, Meta(max_length=MAX_NAME_LENGTH, description="A short, new id. Made from the content if left out.")
        ] = "",
        priority: Priority = "medium",
    ) -> str:
        """Add a practical task, such as an errand or one step of a plan. It begins as pending."""
        content = trimmed(content, "content")
        todo_id = id.strip() or ids.id_from(content)
        if taken := await context.store.find(todo_id) or await context.store.find(ids.id_from(todo_id)):
            raise AgentError(
                f"The id {taken.key} exists already: {taken.value.content} ({taken.value.status}). "
                "Change that todo with update_todo, or give this one another `id`."
            )
        await context.store.open.put(todo_id, OpenTodo(content, priority))
        return f"Added the todo {todo_id}."

    @tracked("A task is in_progress, completed or cancelled.")
    @tool
    async def update_todo(self, context: Context[Todos], id: TodoId, status: Status) -> str:  # noqa: A002
        """Change a task's status. Completed and cancelled tasks leave your list, and can be opened again."""
        store = context.store
        todo_id, todo, _ = await store.resolve(id)
        if status == "pending" or status == "in_progress":
            await store.closed.delete(todo_id)
            await store.open.put(todo_id, OpenTodo(todo.content, todo.priority, status))
        else:
            await store.open.delete(todo_id)
            await store.closed.delete(todo_id)
            await store.closed.trim(min(KEPT_CLOSED, context.limits.store_items) - 1)
            await store.closed.put(todo_id, ClosedTodo(todo.content, todo.priority, status))
        return f"The todo {todo_id} is now {status}."

    @tracked("A task was added by mistake.")
    @tool
    async def remove_todo(self, context: Context[Todos], id: TodoId) -> str:  # noqa: A002
        """Delete a task that was added by mistake. For one that is done or dropped, use update_todo."""
        todo_id = (await context.store.resolve(id)).key
        await context.store.open.delete(todo_id)
        await context.store.closed.delete(todo_id)
        return f"Removed the todo {todo_id}."

    @tool
    async def list_todos(self, context: Context[Todos], offset: Offset = 0) -> str:
        """Read the tasks that your context leaves out: the open ones, oldest first, and then those that closed."""
        store = context.store
        todos: list[Todo] = [*await store.open.items(offset + MOST_LISTED)]
        todos += await store.closed.items(offset + MOST_LISTED - len(todos), reverse=True)
        lines = list(map(_line, todos))
        return page(lines, offset, await store.count(), context.limits.tool_result_chars) or "No todos."

    @command("todos")
    async def todos(self, context: Context[Todos], text: str) -> str:
        store = context.store
        closed = await store.closed.items(LISTED_CLOSED, reverse=True)
        lines = [*map(_line, await store.open.items(MOST_LISTED)), *map(_line, closed)]
        total = await store.open.count() + len(closed)
        return listing(lines, context.limits.tool_result_chars, total=total) or "No todos."


def _line(todo: Todo) -> str:
    return bullet(f"[{todo.value.status}, {todo.value.priority}] {todo.value.content} ({todo.key})")
