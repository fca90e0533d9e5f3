// Usage: node node_client.mjs MODULES URL DATABASE STATEMENT. Prints what each call gave, as JSON.
import { createRequire } from "node:module";

const [modules, url, database, statement] = process.argv.slice(2);
const { createClient } = createRequire(`${modules}/`)("@clickhouse/client");
const client = createClient({
  url,
  database,
  compression: { request: true, response: true },
  clickhouse_settings: { send_progress_in_http_headers: 1 },
  log: { level: 127 },
});
const rows = async (query) => (await client.query({ query, format: "JSONEachRow" })).json();

const [imported] = await rows(statement);
await client.command({ query: `${statement};` });
await client.insert({ table: "t", values: [{ n: 3 }], format: "JSONEachRow" });
const failure = await rows("IMPORT FROM").catch((error) => [error.code, error.type]);
console.log(
  JSON.stringify({
    imported: imported.rows,
    sum: (await rows("SELECT sum(n) AS sum FROM t"))[0].sum,
    jobs: (await rows("SHOW JOBS")).filter((job) => job.target === `${database}.t`).length,
    failure,
  }),
);
await client.close();
