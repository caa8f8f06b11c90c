import Anthropic from "@anthropic-ai/sdk";
import { CLAUDE, MESSAGES, run } from "./ways.cjs";

const client = new Anthropic();
const request = { model: CLAUDE, max_tokens: 9, messages: MESSAGES };

function plain() {
  return client.messages.create(request); // sends
}

async function streamed() {
  const events = [];
  for await (const event of await client.messages.create({ ...request, stream: true })) events.push(event); // sends
  return events;
}

async function withTheHelper() {
  const stream = client.messages.stream(request); // sends
  return await stream.finalMessage();
}

await run(plain, streamed, withTheHelper);
