// Usage: node browse.mjs MODULES CHROMIUM URL FOLDER DATABASE. Uses the page as a person would,
// and leaves screenshots in FOLDER.
import assert from "node:assert";
import { createRequire } from "node:module";

const [modules, executablePath, url, folder, database] = process.argv.slice(2);
const { chromium } = createRequire(`${modules}/`)("playwright-core");
const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 1200, height: 900 } });
page.setDefaultTimeout(60000);
page.on("pageerror", (error) => assert.fail(error));
page.on("dialog", (dialog) => dialog.accept());
const press = (name, within = page) => within.getByRole("button", { name }).click();
const row = (table) => page.getByRole("row").filter({ hasText: `${database}.${table}` });

await page.goto(`${url}/chgate`);
await page.getByLabel("Password").fill("wrong");
await press("Sign in");
await page.getByRole("alert").getByText("Authentication failed").waitFor();
await page.getByLabel("Password").fill("");
await press("Sign in");

await page.getByLabel("Source").fill("file");
await page.getByLabel("Location").fill(`${folder}/it's <img src=x>.csv`);
await page.getByLabel("Into table").fill(`${database}.typed`);
await page.getByLabel("Clauses").fill("WHERE n > 1 AND 'SETTINGS a = 1' != '' SETTINGS max_threads = 1");
await press("Preview");
await page.locator("#preview").getByText("CREATE TABLE").waitFor();
assert.equal(await row("typed").count(), 0);
await press("Run");
await row("typed").getByText("done").waitFor();
await row("typed").getByText("1 row", { exact: true }).waitFor();
assert.equal(await page.locator("img").count(), 0);

await row("broken").getByText("is out of range").waitFor();
await press("Pause", row("synced"));
await row("synced").getByText("paused").waitFor();
await press("Resume", row("synced"));
await row("synced").getByText("running").waitFor();
await page.waitForFunction(() => [...document.querySelectorAll("polyline")].some((line) => line.points.length > 3));
await page.screenshot({ path: `${folder}/jobs.png`, fullPage: true });
await press("Cancel", row("synced"));
await row("synced").getByText("cancelled").waitFor();
await press("Sign out");
await page.getByLabel("Password").waitFor();
await browser.close();
