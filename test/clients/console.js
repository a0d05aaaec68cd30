// Uses the console of `penstock demo` as a person would. console_test.go gives it the addresses and tokens.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const { CHROMIUM, ORIGIN, PERSON, COLLEAGUE, VIEWER, MARKUP, MARKED_CHANGE, SCREENSHOTS } = process.env;
const browser = await chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
const troubles = [];

async function open(options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 860 }, ...options });
  const page = await context.newPage();
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => troubles.push(error.message));
  page.on("dialog", (dialog) => troubles.push(`a script has run: ${dialog.message()}`));
  page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && troubles.push(line.text()));
  page.on("request", (request) => request.url().startsWith(ORIGIN) || troubles.push(`it asked for ${request.url()}`));
  return page;
}

const see = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();
const follow = (page, name) => page.getByRole("link", { name }).first().click();
const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();
const section = (page, name) => page.getByRole("navigation").getByRole("link", { name }).click();

// Each page must fit a phone, and must have made no element of the markup in its data.
async function look(page, name) {
  assert.equal(await page.locator("main img[src=x], main b, main script, dialog b").count(), 0, name);
  for (const [look, colorScheme, width] of SCREENSHOTS ? [["phone", "light", 390], ["dark", "dark", 1280], ["light", "light", 1280]] : [["phone", "light", 390]]) {
    await page.setViewportSize({ width, height: 860 });
    await page.emulateMedia({ colorScheme });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is wider than ${width}`);
    if (SCREENSHOTS) {
      await page.waitForTimeout(400);
      await page.screenshot({ path: `${SCREENSHOTS}/${name}-${look}.png`, fullPage: true });
    }
  }
  await page.setViewportSize({ width: 1280, height: 860 });
}

const page = await open();
await page.goto(ORIGIN);
await page.getByLabel("Token").fill("wrong");
await page.keyboard.press("Enter");
await see(page, "does not know that token");
await look(page, "sign-in");
await page.getByLabel("Token").fill(PERSON);
await page.keyboard.press("Enter");
await see(page, "Need attention");
await look(page, "pipelines");
assert.deepEqual(await page.evaluate((token) => [document.cookie, JSON.stringify(localStorage).includes(token)], PERSON), ["", false]);

// The agent's change is read and approved with the keyboard alone.
async function tabTo(name) {
  for (let presses = 0; presses < 40; presses++) {
    await page.keyboard.press("Tab");
    if ((await page.evaluate(() => document.activeElement.textContent)).startsWith(name)) return page.keyboard.press("Enter");
  }
  assert.fail(`Tab never reaches ${name}`);
}
await tabTo("Approvals");
await see(page, "destroys data");
await see(page, "Deploy the pipeline marked");
await look(page, "approvals");
await tabTo("Change the pipeline customers");
await see(page, "This destroys data");
assert.match(await page.locator("del").allInnerTexts().then(String), /schedule: @hourly/);
assert.match(await page.locator("ins").allInnerTexts().then(String), /country in \["DE", "FR", "PT"\]/);
await look(page, "approval");
await tabTo("Approve");
await see(page, "Approve and destroy");
await look(page, "approving");
await tabTo("Approve and destroy");
await follow(page, "See the pipeline");
await see(page, "copied whole every minute");
await press(page.getByRole("row", { name: /^1/ }), "Compare revision 1");
await see(page, "Going back to revision 1");
await look(page, "revision");
await page.keyboard.press("Escape");

await page.goto(`${ORIGIN}/#/approvals/${MARKED_CHANGE}`);
await see(page, `description: ${MARKUP}`);
await see(page, "\\u{202e}");
await look(page, "marked");
await press(page, "Reject");
await page.getByLabel("Reason").fill(MARKUP);
await press(page.getByRole("dialog"), "Reject");
await page.getByRole("definition").filter({ hasText: MARKUP }).waitFor();

// The running pipeline's counts rise without a reload.
await section(page, "Pipelines");
await follow(page, "orders");
const written = async () => Number((await page.locator("svg text", { hasText: "written" }).first().textContent()).replace(/\D/g, ""));
for (const first = await written(); (await written()) <= first; ) await page.waitForTimeout(200);
await page.getByRole("img", { name: /^Rows read a second: [1-9]/ }).waitFor();
await page.getByRole("img", { name: /^Lag: / }).waitFor();
await look(page, "pipeline");
await follow(page, "Latest run and its log");
await see(page, "started on");
await look(page, "run");
await section(page, "Runs");
await page.getByLabel("State").selectOption("completed");
await page.getByRole("link", { name: "orders" }).waitFor({ state: "detached" });
await page.getByRole("link", { name: "customers" }).first().waitFor();
await look(page, "runs");
// Going back sets a filter as the address has it, and a row keeps the focus when another comes before it.
await page.getByRole("link", { name: "customers" }).last().focus();
const focused = await page.evaluateHandle(() => document.activeElement);
await page.goBack();
await page.getByRole("link", { name: "orders" }).waitFor();
assert.equal(await page.getByLabel("State").inputValue(), "");
assert.ok(await focused.evaluate((link) => link === document.activeElement));

await section(page, "Dead letters");
await see(page, "transform.check_failed");
await look(page, "dead-letters");
await follow(page, "orders");
await see(page, JSON.stringify(MARKUP));
await page.getByRole("checkbox").first().check();
await page.getByRole("button", { name: "Replay 1" }).waitFor();
await look(page, "letters");
await press(page, "Replay 1");
await see(page, "You have asked for this");
await see(page, "replays these dead letters");

await section(page, "Templates");
await see(page, "country-export");
await look(page, "templates");
await follow(page, "country-export");
assert.equal(await page.getByLabel("least").getAttribute("type"), "number");
await page.getByLabel(/^country/).selectOption("PT");
await page.getByLabel("least").fill("12.5");
await look(page, "template");
await press(page, "Dry run");
await see(page, "export-PT.csv");
await press(page, "Close");
await press(page, "Run");
await see(page, "param least: 12.5");

await section(page, "Audit");
await page.getByLabel("Principal").fill("agent");
await page.keyboard.press("Enter");
await page.getByRole("link", { name: "you", exact: true }).first().waitFor({ state: "detached" });
await page.getByRole("row", { name: /agent apply customers ok approval/ }).waitFor();
await look(page, "audit");

await page.goto(`${ORIGIN}/#/pipelines/${encodeURIComponent(MARKUP)}`);
await see(page, "common.not_found");
await look(page, "not-found");
await page.goto(`${ORIGIN}/#/pipelines/orders`);
await press(page, "Stop");
await press(page.getByRole("dialog"), "Stop");
await see(page, "is stopped");
await page.context().setOffline(true);
await see(page, "The server does not answer");
await look(page, "offline");
await page.context().setOffline(false);
await page.getByText("The server does not answer").waitFor({ state: "detached" });
await press(page, "Sign out");
await page.reload();
await page.getByLabel("Token").waitFor();

// A viewer, who comes by a link, is offered nothing that it may not do.
const viewer = await open({ colorScheme: "dark" });
await viewer.goto(`${ORIGIN}/#token=${VIEWER}`);
await follow(viewer, "orders");
await see(viewer, "Revisions");
assert.ok(!viewer.url().includes(VIEWER));
assert.deepEqual(await viewer.locator("main button, nav a[href*=audit]").count(), 0);
await section(viewer, "Approvals");
await follow(viewer, "Stop orders");
await see(viewer, "Only an admin can decide");
assert.equal(await viewer.locator("main button").count(), 0);
const background = () => viewer.evaluate(() => getComputedStyle(document.body).backgroundColor);
const dark = await background();
await press(viewer, "Switch between light and dark");
assert.notEqual(await background(), dark);

// A second admin approves the stop, and the viewer sees it happen.
const colleague = await open();
await colleague.goto(`${ORIGIN}/#token=${COLLEAGUE}`);
await section(colleague, "Approvals");
await follow(colleague, "Stop orders");
await press(colleague, "Approve");
await press(colleague.getByRole("dialog"), "Approve");
await section(viewer, "Pipelines");
await viewer.getByRole("row", { name: /^orders stopped/ }).waitFor();

await browser.close();
assert.deepEqual(troubles, []);
