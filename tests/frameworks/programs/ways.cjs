// As ways.py, for Node.
const assert = require("assert");
const fs = require("fs");
const path = require("path");

const QUESTION = "Where is order 7?";
exports.MESSAGES = [{ role: "user", content: QUESTION }];
exports.CLAUDE = "claude-opus-5-5";
exports.GPT = "gpt-5.4";

/** A way makes one call, on the line that ends in `// sends`, and returns what has the reply. */
exports.run = async (...ways) => {
  const source = fs.readFileSync(process.argv[1], "utf8");
  for (const way of ways) {
    assert.match(JSON.stringify(await way()), /Tuesday/, way.name);
    const sending = source.indexOf("// sends", source.indexOf(String(way)));
    const line = source.slice(0, sending).split("\n").length;
    console.log(`${path.basename(process.argv[1])}:${line}`);
  }
};
