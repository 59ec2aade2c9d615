// Keeps the live parts of a page current, and streams the playground. Pages are written by the server.

const PERIOD = 2000;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** The server's HTML of each live part, as last put in. */
const shown = new Map();
let latestRequest = 0;

async function refresh() {
  const request = ++latestRequest;
  let page;
  try {
    const text = await (await fetch(location.href)).text();
    page = new DOMParser().parseFromString(text, "text/html");
  } catch {}
  if (request !== latestRequest) return;
  // Another run of Salver has another secret, and responds with no page.
  byId("disconnected").hidden = Boolean(page?.getElementById("disconnected"));
  for (const part of document.querySelectorAll("[data-live]")) {
    const newer = page?.getElementById(part.id);
    if (newer && newer.innerHTML !== shown.get(part.id) && !isBeingRead(part)) replace(part, newer);
  }
}

/**
 * Whether the user has selected some of its text, or scrolled back in a log.
 * @param {Element} part
 */
function isBeingRead(part) {
  const selection = getSelection();
  const isSelected = selection && !selection.isCollapsed && part.contains(selection.anchorNode);
  return isSelected || [...part.querySelectorAll(".log")].some((log) => log.scrollTop < 0);
}

/**
 * Keeps the keyboard's place, and how far each table is scrolled.
 * @param {Element} part
 * @param {Element} newer
 */
function replace(part, newer) {
  const stops = () => /** @type {HTMLElement[]} */ ([...part.querySelectorAll("a, [tabindex]")]);
  const place = stops().indexOf(/** @type {HTMLElement} */ (document.activeElement));
  const link = document.activeElement?.getAttribute("href");
  const offsets = [...part.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
  shown.set(part.id, newer.innerHTML);
  part.replaceChildren(...newer.childNodes);
  for (const [index, table] of part.querySelectorAll(".scroll").entries()) table.scrollLeft = offsets[index] ?? 0;
  if (place < 0) return;
  const same = stops().find((stop) => link && stop.getAttribute("href") === link);
  (same ?? stops()[place])?.focus({ preventScroll: true });
}

async function keepCurrent() {
  for (const part of document.querySelectorAll("[data-live]")) shown.set(part.id, part.innerHTML);
  while (shown.size) {
    await new Promise((resolve) => setTimeout(resolve, PERIOD));
    if (!document.hidden) await refresh();
  }
}

/** @param {HTMLFormElement} form */
const fields = (form) => new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));

/** @param {HTMLFormElement} form */
function searchWhileTyping(form) {
  form.querySelector("[type=search]")?.addEventListener("input", () => {
    history.replaceState(null, "", `./?${fields(form)}`);
    refresh();
  });
}

/**
 * The server sends a JSON object a line, with the call as `curl`, a piece of `text`, or an `error`.
 * @param {Response} response
 * @returns {AsyncGenerator<{curl?: string, text?: string, error?: string}>}
 */
async function* messages(response) {
  if (!response.ok || !response.body) throw new Error(await response.text());
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.map((line) => JSON.parse(line));
  }
}

/** @param {HTMLFormElement} form */
async function playground(form) {
  form.innerHTML = await (await fetch(form.dataset.fields ?? "")).text();
  const button = /** @type {HTMLButtonElement} */ (form.querySelector("button"));
  const prompt = /** @type {HTMLTextAreaElement | null} */ (form.querySelector("[name=prompt]"));
  /** @type {{role: string, content: string}[]} */
  const chat = [];
  /** @param {string} className */
  const add = (className, textContent = "") =>
    byId("transcript").appendChild(Object.assign(document.createElement("p"), { className, textContent }));

  prompt?.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    button.click();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const [body, question] = [fields(form), prompt?.value ?? ""];
    body.set("history", JSON.stringify(chat));
    if (prompt) add("user", question);
    else byId("transcript").replaceChildren();
    const output = add("output");
    button.disabled = true;
    try {
      for await (const { curl, text, error } of messages(await fetch(form.action, { method: "POST", body }))) {
        if (error) throw new Error(error);
        if (curl) byId("curl").textContent = curl;
        if (text) output.append(text);
      }
      if (prompt) {
        chat.push({ role: "user", content: question }, { role: "assistant", content: output.textContent ?? "" });
        if (prompt.value === question) prompt.value = "";
      }
    } catch (error) {
      add("bad", error instanceof Error ? error.message : String(error));
    }
    if (!output.textContent) output.remove();
    button.disabled = false;
  });
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", theme);
  document.documentElement.dataset.theme = theme;
}

const chosenTheme = localStorage.getItem("theme");
if (chosenTheme) document.documentElement.dataset.theme = chosenTheme;

document.addEventListener("DOMContentLoaded", () => {
  byId("theme").addEventListener("click", switchTheme);
  for (const form of document.forms) {
    if ("filter" in form.dataset) searchWhileTyping(form);
    if ("playground" in form.dataset) playground(form);
  }
  keepCurrent();
});
