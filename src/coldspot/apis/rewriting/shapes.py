"""Where each wire shape keeps its tools, system prompt and messages, and how it spells text."""

from typing import Any, NamedTuple

from coldspot.apis.bodies import Json


class Unwritable(Exception):
    """The rewrites give no request that the API is sure to accept. The message says why."""


class Shape(NamedTuple):
    api: str
    messages: str = "messages"
    content: str = "content"
    """The key of a message's blocks."""
    system: tuple[str, ...] = ("system",)
    """The spellings of the top-level system prompt. With none, it is a message."""
    tools: tuple[str, ...] = ("tools",)
    """The path of the list of tools."""
    text_type: str = "text"
    assistant: str = "assistant"
    alternates: bool = False
    """No two messages in a row may have the same role."""

    def text(self, words: Any, role: str = "user") -> Json:
        """A text block, as an element of a message's content."""
        if not self.text_type:
            return {"text": words}
        is_output = self.api == "responses" and role == "assistant"
        return {"type": "output_text" if is_output else self.text_type, "text": words}


SHAPES = {
    shape.api: shape
    for shape in (
        Shape("messages"),
        Shape("chat", system=()),
        Shape("responses", messages="input", system=(), text_type="input_text"),
        Shape("converse", tools=("toolConfig", "tools"), text_type="", alternates=True),
        Shape(
            "gemini",
            messages="contents",
            content="parts",
            system=("systemInstruction", "system_instruction"),
            text_type="",
            assistant="model",
        ),
    )
}
