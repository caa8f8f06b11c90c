// As serving.py and its apps, for the Vercel AI SDK.
import { createInterface } from "node:readline";
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import * as ai from "ai";

const MODELS = { messages: anthropic, chat: openai.chat, responses: openai.responses };

/** Runs each piece of code among the names that it is given, and keeps what it sets. */
function run(pieces, names) {
  for (const [code, given] of pieces) {
    const script = code.replace(/^import (.*) from "ai";$/gm, "const $1 = ai;");
    const seen = given.filter((name) => name in names);
    const kept = /const opening/.test(code) ? [...seen, "opening"] : seen;
    const body = new Function("ai", ...seen, `${script}\nreturn { ${kept} };`);
    Object.assign(names, body(ai, ...seen.map((name) => names[name])));
  }
}

function messagesOf(call) {
  return call.news.flatMap(([role, text, number]) => {
    if (role !== "tool") return [{ role, content: text }];
    const link = { toolCallId: `call_${number}`, toolName: call.tools.toSorted()[0] };
    const output = { type: "text", value: text };
    return [
      { role: "assistant", content: [{ type: "tool-call", ...link, input: {} }] },
      { role: "tool", content: [{ type: "tool-result", ...link, output }] },
    ];
  });
}

let messages = [];

async function send(call) {
  const names = { system: call.system, turn: call.turn };
  for (const [name, text] of Object.entries(call.returns)) {
    names[name.replace("_t", "T")] = () => text;
  }
  if (call.opens) {
    messages = [];
    Object.assign(names, { context: call.context, question: call.news[0][1] });
    run(call.code_on_the_opening, names);
    call.news[0][1] = call.context + names.question;
  }
  messages.push(...(names.opening ? [names.opening] : messagesOf(call)));

  const inputSchema = ai.jsonSchema({ type: "object", properties: {} });
  const toolNamed = (name) => [name, ai.tool({ description: call.descriptions[name], inputSchema })];
  const model = MODELS[call.api](call.model);
  const tools = Object.fromEntries(call.tools.map(toolNamed));
  const options = { model, system: call.system, tools, messages, maxRetries: 0 };
  run(call.code, { ...names, options });
  await ai.generateText(options);
}

globalThis.AI_SDK_LOG_WARNINGS = false;
for await (const line of createInterface({ input: process.stdin })) {
  const outcome = await send(JSON.parse(line)).then(
    () => "done",
    (error) => error.stack,
  );
  console.log(JSON.stringify(outcome));
}
