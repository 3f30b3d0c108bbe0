"""What is known about providers, as data. A new provider's wording is one more line here."""

import re
from typing import Literal

# What a model can refuse, and be asked again without.
Feature = Literal[
    "tools", "stream_options", "max_tokens", "later_system_message", "json_schema", "response_format", "temperature"
]
Cause = Feature | Literal["too_long", "no_credit", "moderation"]


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Searched for in the whole body of an error, since providers nest their causes and disagree about statuses.
SIGNS: dict[Cause, re.Pattern[str]] = {
    "too_long": _any_of(
        "context_length_exceeded",  # OpenAI, Venice
        "maximum context length",  # OpenRouter, DeepSeek, vLLM, Mistral
        r"input token count \(?\d*\)? ?exceeds",  # Gemini
        "prompt is too long",  # Anthropic
        "exceed_context_size_error|exceeds the available context size",  # llama.cpp
    ),
    "no_credit": _any_of(
        "insufficient_quota",  # OpenAI
        "insufficient (balance|credits)",  # DeepSeek, OpenRouter
        "credit balance is too low",  # Anthropic
    ),
    "moderation": _any_of("moderation|flagged", "content_filter|content_policy"),  # OpenRouter; Azure, OpenAI
    "tools": _any_of(
        r"\btools?\W{0,3} (is|are) not supported",  # OpenAI, Venice
        "no endpoints found that support tool use",  # OpenRouter
        "not support (tools|tool use|tool calling|function calling)",  # Ollama, DeepSeek
        "--enable-auto-tool-choice",  # vLLM
        "(function|tool) calling is not (enabled|supported)",  # Gemini, Mistral
        "tools param requires --jinja",  # llama.cpp
    ),
    "stream_options": _any_of("stream_options"),
    "max_tokens": _any_of("max_completion_tokens", r"unsupported parameter\W+max_tokens"),  # OpenAI's reasoning models
    "later_system_message": _any_of(
        r"system\W{0,2} (message|role|prompt)s?\b.{0,60}\b(first|beginning|start|precede|after|only)",  # Qwen
        r"(one|single|multiple|first).{0,30}system\W{0,2} (message|role|prompt)",
        r"unexpected role\W+system",  # Mistral
        "roles must alternate|only user and assistant roles",  # Gemma's and Mistral's templates
    ),
    "json_schema": _any_of(
        "json_schema|response_format|structured output|json mode"
    ),  # DeepSeek takes only json_object
    "response_format": _any_of("json_object|response_format|json mode"),
    "temperature": _any_of("temperature"),  # OpenAI's reasoning models
}

# The model's window, in a refusal of too long a prompt.
WINDOW_IN_REFUSAL = _any_of(
    r"maximum context length is (\d+)",  # OpenAI, OpenRouter, DeepSeek, vLLM
    r"(\d+) maximum",  # Anthropic, Mistral
    r"tokens allowed \((\d+)\)",  # Gemini
    r'"n_ctx":\s*(\d+)',  # llama.cpp
)

# JMESPath on a model's entry in /models. For llama.cpp, the entry has the server's /props as `props`.
LISTED_WINDOW = (
    "context_length",  # OpenRouter
    "max_model_len",  # vLLM
    "max_context_length",  # Mistral
    "model_spec.availableContextTokens",  # Venice
    "props.default_generation_settings.n_ctx",  # llama.cpp
    "meta.n_ctx",
)
LISTED_TOOLS = (
    "supported_parameters[0] && contains(supported_parameters, 'tools')",  # OpenRouter
    "model_spec.capabilities.supportsFunctionCalling",  # Venice
    "capabilities.function_calling",  # Mistral
    "props.chat_template_caps.supports_tools",  # llama.cpp, which silently drops tools that its template lacks
)
OWNER_WITH_PROPS = "llamacpp"

# In lower case, the reasons for finishing that mean that the answer is no good, and those that OpenAI names otherwise.
FAILED_ENDINGS = {"error", "aborted", "abort", "insufficient_system_resource", "malformed_function_call"}
ENDING_NAMES = {"model_length": "length", "max_tokens": "length"}

# How a call begins and ends when a model writes it as text. One without an ending lasts as long as its JSON.
CALL_MARKUP = {
    "<tool_call>": "</tool_call>",  # Hermes, Qwen
    "[TOOL_CALLS]": "",  # Mistral
    "<function=": "</function>",  # Llama 3.1
}
THINKING_MARKUP = ("<think>", "</think>")
