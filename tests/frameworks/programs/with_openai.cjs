const { AzureOpenAI, OpenAI } = require("openai");
const { GPT, MESSAGES, run } = require("./ways.cjs");

function chat() {
  return new OpenAI().chat.completions.create({ model: GPT, messages: MESSAGES }); // sends
}

function withTheHelper() {
  const stream = new OpenAI().responses.stream({ model: GPT, input: MESSAGES }); // sends
  return stream.finalResponse();
}

async function onAzure() {
  // Azure's client refuses an endpoint where this variable is set.
  const endpoint = new URL(process.env.OPENAI_BASE_URL).origin;
  delete process.env.OPENAI_BASE_URL;
  const client = new AzureOpenAI({ endpoint, apiKey: process.env.OPENAI_API_KEY, apiVersion: "1" });
  return await client.chat.completions.create({ model: GPT, messages: MESSAGES }); // sends
}

run(chat, withTheHelper, onAzure);
