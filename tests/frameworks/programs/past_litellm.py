import asyncio

import litellm
from ways import CLAUDE, MESSAGES


async def main():
    request = {"model": f"anthropic/{CLAUDE}", "max_tokens": 9, "messages": MESSAGES}
    assert "Tuesday" in str(await litellm.anthropic.messages.acreate(**request))  # sends


asyncio.run(main())
