"""Messages in the form that Hugging Face chat templates take."""

import json
from typing import Any

from crossfix.config.model import ModelConfig
from crossfix.core.messages import Message, ToolCall
from crossfix.models.profiles import find_profile

Chat = list[dict[str, Any]]


def chat_message(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.reasoning:
        fields["reasoning_content"] = message.reasoning
    if message.tool_calls:
        fields["tool_calls"] = [_chat_call(call) for call in message.tool_calls]
    if message.tool_call_id:
        fields["tool_call_id"] = message.tool_call_id
    return fields


def _chat_call(call: ToolCall) -> dict[str, Any]:
    # Templates want an object. A call with broken JSON never stays in a conversation.
    function = {"name": call.name, "arguments": json.loads(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}


def template_options(model: ModelConfig) -> dict[str, Any]:
    """What a server would be told to pass to the template."""
    profile = find_profile(model.name or "", model.profile)
    return dict((model.extra_body or {}).get("chat_template_kwargs", profile.template))
