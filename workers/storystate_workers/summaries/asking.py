"""Asking the model for one chapter."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from storystate.cards import display_name
from storystate.contracts.prompts import Window
from storystate.contracts.summary import Chapter
from storystate.layout import size_of
from storystate.models.client import ChargedModels
from storystate.models.failures import ModelProblem, Refusal, provider_failed
from storystate.storage.state import chapters, summaries
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import Messages
from storystate.storage.tenancy.allowances import tokens_used_today
from storystate_workers.agents.summary.rules import Options
from storystate_workers.engine.character import Character
from storystate_workers.engine.model import models_of
from storystate_workers.engine.services import Services
from storystate_workers.summaries.planning import Plan
from storystate_workers.summaries.prompt import Task, declines, kept_of, messages_for, pages_of

# Of the story, in one request.
MOST_BYTES, LEAST_BYTES = 64_000, 400
# Far more than a chapter takes, since a model's reasoning counts too.
ANSWER_TOKENS = 4096
# About four minutes of them. Some providers refuse a text with an empty answer, and will never give another.
SETBACKS_BEFORE_PASSING_OVER = 8
# Of the tenant's tokens for a day. The rest is left to replies.
TOKEN_SHARE = 0.8
OVER_SHARE = (
    f"The tenant has used {TOKEN_SHARE:.0%} of its model tokens for today (limit model_tokens_per_day), "
    "and the rest is left to replies."
)


class OverShare(Exception):
    pass


async def write(
    services: Services, conversation: Conversation, character: Character, options: Options, plan: Plan
) -> Chapter:
    """The conversation is only read."""
    config, record = character.config, conversation.record
    if plan.run:
        run = [plan.outline.placed[at].chapter for at in plan.run]
        chapter, passages = chapters.of_chapters(run), [each.text for each in run if each.text]
    else:
        messages = await Messages(conversation).get_many(plan.messages)
        names = {"assistant": display_name(config.document, record.character)}
        names["user"] = record.persona.name if record.persona else "User"
        chapter = chapters.of_messages(plan.messages, messages)
        passages = [
            f"{each.name or names.get(each.role, each.role)}: {each.content}"
            for each in messages
            if each.role != "tool" and not each.hidden and each.content.strip()
        ]
    if not passages or (plan.run and len(passages) == 1 and len(passages[0]) <= options.longest):
        return replace(chapter, text="".join(passages))

    models, order = await models_of(services, conversation), await summaries.read_order(conversation.records)
    model = models.choose(config.chat.tracking_model or order.model)
    window = await models.window(model, None)
    named = order.context_tokens or config.chat.context_tokens
    window = replace(window, tokens=min(filter(None, (window.tokens, named)), default=None))
    language = config.language if "language" in config.document and not config.language_faults else None
    task = Task(options.usual_length, language, bool(plan.run))
    writer = _Writer(conversation, models, model, task, options.longest, order.setbacks)
    # What the model or its provider refuses must not hold up all later chapters.
    cut_short = " ".join(kept_of(each, options.longest // len(passages) - 1) for each in passages) if plan.run else ""
    return replace(chapter, text=await writer.sum_up(passages, window) or cut_short)


class _Writer:
    def __init__(
        self, conversation: Conversation, models: ChargedModels, model: str, task: Task, longest: int, setbacks: int
    ) -> None:
        self._conversation, self._models, self._model = conversation, models, model
        self._task, self._longest, self._setbacks = task, longest, setbacks

    async def sum_up(self, passages: Sequence[str], window: Window) -> str | None:
        """None if the model or its provider refuses. What one request cannot hold is read page by page."""
        fixed = sum(size_of(each["content"]) for each in messages_for(self._task, "", "."))
        room = MOST_BYTES if window.room is None else max(LEAST_BYTES, min(MOST_BYTES, window.room - fixed))
        while True:
            # Each later page comes with the summary of those before it.
            carried = room // 3 if len(pages_of(passages, room)) > 1 else 0
            pages, text = pages_of(passages, room - carried), ""
            try:
                for page in pages:
                    text = await self._ask(page, text.encode()[:carried].decode(errors="ignore"), window)
                return text
            except ModelProblem as problem:
                if problem.code == "content_filter":
                    return None
                if not (isinstance(problem, Refusal) and "too_long" in problem.causes) or room == LEAST_BYTES:
                    raise
                size = fixed + len(page.encode())
                window = self._models.narrow(window, problem, size, fixed)
                room = max(LEAST_BYTES, min(room * 3 // 4, (window.room or 0) - fixed))

    async def _ask(self, page: str, so_far: str, window: Window) -> str:
        conversation, messages = self._conversation, messages_for(self._task, page, so_far)
        share = math.ceil(TOKEN_SHARE * conversation.caller.limits.model_tokens_per_day)
        if await tokens_used_today(conversation.database, conversation.namespace, share) >= share:
            raise OverShare(OVER_SHARE)
        await self._models.check_quota()
        tokens = ANSWER_TOKENS
        if window.tokens is not None:
            # Some providers count the longest answer against the window.
            size = sum(size_of(each["content"]) for each in messages)
            tokens = min(tokens, window.tokens // 4, window.left_after(size))
        request = {"model": self._model, "messages": messages, "max_tokens": tokens}
        completion = await self._models.complete(request, retry=False, is_own=True)
        text = kept_of(completion.text, self._longest, is_cut_off=completion.is_cut_off)
        is_refused = completion.finish_reason == "content_filter" or completion.message.get("refusal") or declines(text)
        stays_mute = not (text or completion.is_cut_off) and self._setbacks >= SETBACKS_BEFORE_PASSING_OVER
        if is_refused or stays_mute:
            raise ModelProblem(403, "content_filter", "The model or its provider withheld the answer.")
        if text:
            return text
        raise provider_failed(f"The model's answer had no text ({completion.finish_reason}).")
