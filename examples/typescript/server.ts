// An agent's API that streams its answer: GET /chat?sku=AB-1234
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { type Degraded, Turn } from "./failsoft.js";

/** Stands in for a model, and like many a model it says nothing of trouble. Give a real one the whole envelope. */
async function* answer(turn: Turn, sku: string): AsyncGenerator<string> {
  yield "Let me check. ";
  const stock = await turn.call<{ qty: number }>("inventory", { sku });
  yield "data" in stock ? `We have ${stock.data.qty}.` : "I can't say.";
}

const server = createServer(async (request, response) => {
  const [path, query] = (request.url ?? "").split("?");
  const sku = new URLSearchParams(query).get("sku");
  if (path !== "/chat" || !sku) return response.writeHead(404).end("Try /chat?sku=AB-1234\n");

  const turn = new Turn();
  let carried: Degraded | null = null;
  response.writeHead(200, { "Content-Type": "text/event-stream", "Cache-Control": "no-store" });
  try {
    for await (const text of answer(turn, sku)) response.write(`data: ${JSON.stringify({ text })}\n\n`);
    const degraded = await turn.degraded();
    if (!response.destroyed) carried = degraded; // A user who has left was told nothing.
    response.end(`event: degraded\ndata: ${JSON.stringify({ degraded })}\n\n`);
  } catch (error) {
    console.error(error);
    response.destroy();
  }
  await turn.close(carried);
});

server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () =>
  console.log(`http://127.0.0.1:${(server.address() as AddressInfo).port}/chat?sku=AB-1234`),
);
