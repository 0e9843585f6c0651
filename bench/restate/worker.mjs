// The benchmark's workloads as a Restate service: node worker.mjs PORT
import { spawn } from "node:child_process";
import http2 from "node:http2";
import * as restate from "@restatedev/restate-sdk";

const runTrue = () =>
  new Promise((resolve, reject) => {
    spawn("true", { stdio: "ignore" }).on("exit", resolve).on("error", reject);
  });

const redshift = async (url, operation, body) => {
  const headers = { "X-Amz-Target": `RedshiftData.${operation}` };
  const reply = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  return reply.json();
};

const bench = restate.service({
  name: "bench",
  handlers: {
    async steps(ctx, { count, processes }) {
      for (let step = 0; step < count; step++) {
        await ctx.run(processes ? runTrue : () => 0);
      }
      return count;
    },

    // Starts a statement and waits. When the invocation is cancelled, it cancels the statement.
    async statement(ctx, { url, token }) {
      const request = { ClientToken: token, StatementName: token };
      const { Id } = await ctx.run(() => redshift(url, "ExecuteStatement", request));
      try {
        await ctx.sleep({ hours: 1 });
      } catch (error) {
        await ctx.run(() => redshift(url, "CancelStatement", { Id }));
        throw error;
      }
    },
  },
});

http2
  .createServer(restate.createEndpointHandler({ services: [bench] }))
  .listen(Number(process.argv[2]), "127.0.0.1");
