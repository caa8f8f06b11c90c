"""Runs a program's ways to call a model, and prints the file and line of each call."""

import asyncio
import inspect

RULES = "You answer questions about orders."
QUESTION = "Where is order 7?"
MESSAGES = [{"role": "user", "content": QUESTION}]
CLAUDE, GPT, GEMINI = "claude-opus-5-5", "gpt-5.4", "gemini-2.5-flash"


def run(*ways):
    """A way makes one call, on the line that ends in `# sends`, and returns the reply's text."""

    async def all_ways():
        for way in ways:
            is_async = inspect.iscoroutinefunction(way)
            said = await way() if is_async else await asyncio.to_thread(way)
            assert "Tuesday" in str(said), (way.__name__, said)
            lines, first = inspect.getsourcelines(way)
            [line] = [n for n, text in enumerate(lines, first) if text.endswith("# sends\n")]
            print(f"{inspect.getfile(way).rpartition('/')[2]}:{line}")

    asyncio.run(all_ways())
