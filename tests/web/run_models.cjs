// Runs models in onnxruntime-web as a page does: it gets their bytes, and has no file system.
// Each line of input is {"model": PATH, "data": [NAME...]}, with names in the model's folder, and
// "shape" if the model has an input x. Each line of output is
// {"outputs": [[NUMBER...]...]} or {"error": TEXT}.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const readline = require("node:readline");
const ort = require("onnxruntime-web");

async function run({ model, data, shape }) {
  const session = await ort.InferenceSession.create(fs.readFileSync(model), {
    executionProviders: ["wasm"],
    externalData: data.map((name) => ({
      path: name,
      data: fs.readFileSync(path.join(path.dirname(model), name)),
    })),
    logSeverityLevel: 4,
  });
  const count = shape?.reduce((a, b) => a * b);
  const ramp = shape && Float32Array.from({ length: count }, (_, i) => (i % 7) + 1);
  const results = await session.run(shape ? { x: new ort.Tensor("float32", ramp, shape) } : {});
  const outputs = session.outputNames.map((name) => Array.from(results[name].data, Number));
  await session.release();
  return { outputs };
}

async function main() {
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "fatal";
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const answer = await run(JSON.parse(line)).catch((error) => ({ error: String(error) }));
    console.log(JSON.stringify(answer));
  }
}

main();
