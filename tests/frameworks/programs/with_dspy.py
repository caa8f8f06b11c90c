import os

import dspy
from ways import CLAUDE, GPT, QUESTION, run

claude = dspy.LM(f"anthropic/{CLAUDE}", cache=False, api_base=os.environ["OPENAI_BASE_URL"])
gpt = dspy.LM(f"openai/{GPT}", cache=False, api_base=os.environ["OPENAI_BASE_URL"])


def plain():
    return claude(QUESTION)  # sends


async def awaited():
    return await gpt.acall(QUESTION)  # sends


run(plain, awaited)
