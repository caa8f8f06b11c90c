// As serving.py and its apps, for the Vercel AI SDK.
import { createInterface } from "node:readline";
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import * as ai from "ai";

const MODELS = { messages: anthropic, chat: openai.chat, responses: openai.responses };

/** Runs a recipe's code among these names, and gives the value of an expression after it. */
function run(code, names, expression) {
  const script = code.replace(/^import (.*) from "ai";$/gm, "const $1 = ai;");
  const parameters = { ...names, ai };
  const body = `${script}\nreturn ${expression};`;
  return new Function(...Object.keys(parameters), body)(...Object.values(parameters));
}

function messagesOf(call) {
  return call.history.flatMap(([role, text], number) => {
    if (role !== "tool") return [{ role, content: text }];
    const link = { toolCallId: `call_${number}`, toolName: call.tools.toSorted()[0] };
    const output = { type: "text", value: text };
    return [
      { role: "assistant", content: [{ type: "tool-call", ...link, input: {} }] },
      { role: "tool", content: [{ type: "tool-result", ...link, output }] },
    ];
  });
}

async function send(call) {
  const names = { ...call, changingText: () => call.changing };
  const results = '[question, typeof opening === "undefined" ? null : opening]';
  const [question, opening] = run(call.code_on_the_question, names, results);
  if (question) call.history.push(["user", (call.context ?? "") + question]);
  const messages = messagesOf(call);
  messages[0] = opening ?? messages[0];

  const inputSchema = ai.jsonSchema({ type: "object", properties: {} });
  const toolNamed = (name) => [name, ai.tool({ description: call.descriptions[name], inputSchema })];
  const model = MODELS[call.api](call.model);
  const tools = Object.fromEntries(call.tools.map(toolNamed));
  const options = { model, system: call.system, tools, messages, maxRetries: 0 };
  run(call.code, { ...names, model, options }, "null");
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
