from storystate.contracts.conversations import ConversationView
from storystate.storage.keys import Namespace
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Database
from storystate.storage.state.conversation import decode_record


async def list_conversations(
    database: Database,
    namespace: Namespace,
    character: str | None,
    user: str | None,
    after: str | None,
    limit: int,
) -> tuple[list[ConversationView], str | None]:
    """With both filters a page can be short, or empty, and still have a next one."""
    index = namespace.conversations
    if user is not None:
        index = namespace.user(user).conversations
    elif character is not None:
        index = namespace.character(character).conversations
    ids, end = await indexes.page(database, index, after, limit)
    stored = await indexes.records(database, (namespace.conversation(name).root for name in ids))
    views = [record.view() for record in map(decode_record, stored)]
    return [view for view in views if character in (None, view.character) and user in (None, view.user)], end
