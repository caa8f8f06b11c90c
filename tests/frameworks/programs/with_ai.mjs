import { createAnthropic } from "@ai-sdk/anthropic";
import { generateText, streamText } from "ai";
import { CLAUDE, MESSAGES, run } from "./ways.cjs";

const model = createAnthropic({ baseURL: `${process.env.ANTHROPIC_BASE_URL}/v1` })(CLAUDE);
globalThis.AI_SDK_LOG_WARNINGS = false;

async function generated() {
  const { text } = await generateText({ model, messages: MESSAGES }); // sends
  return text;
}

function streamed() {
  const result = streamText({ model, messages: MESSAGES }); // sends
  return result.text;
}

await run(generated, streamed);
