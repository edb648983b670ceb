// Builds elements and formats numbers. Text enters the page only as text nodes, never as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The page's security policy forbids the style attribute, but not this.
    else if (name === "style") for (const rule of Object.entries(value)) element.style.setProperty(...rule);
    else element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) element.append(child);
  return element;
}

const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function refill(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

const muted = (...children) => h("span", { class: "muted" }, children);
const note = (...children) => h("p", { class: "note" }, children);
const card = (title, ...children) => h("div", { class: "card" }, title && h("h3", {}, title), children);

/** A table that scrolls sideways where it must. The first cell of each row is its heading. */
function table(label, headings, rows, kind = "figures") {
  const cell = (content, column) => (column ? h("td", {}, content) : h("th", { scope: "row" }, content));
  return scroller(
    label,
    h(
      "table",
      { class: kind },
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          headings.map((heading) => h("th", { scope: "col" }, heading)),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((row) => h("tr", {}, row.map(cell))),
      ),
    ),
  );
}

const scroller = (label, content) =>
  h("div", { class: "scroller", role: "region", "aria-label": label, tabindex: 0 }, content);

/** A fold whose content is built when it is first opened. */
function fold(summary, build) {
  const details = h("details", {}, h("summary", {}, summary));
  details.addEventListener("toggle", () => fill(details, {}, [build()]), { once: true });
  return details;
}

/** The first few items, and a button for more: a list of any length opens at once. */
function someOf(items, render, first, container = h("ul", { class: "list" })) {
  let shown = 0;
  const more = h("button", { class: "more", onclick: () => show(100)?.querySelector("a")?.focus() });
  function show(number) {
    const added = items.slice(shown, (shown += number)).map(render);
    container.append(...added);
    const left = items.length - shown;
    more.hidden = left <= 0;
    more.textContent = left > 100 ? `Show 100 more, of ${whole(left)}` : `Show ${left} more`;
    return added[0];
  }
  show(first);
  return [container, more];
}

function choice(label, options, onchange) {
  const select = h(
    "select",
    { "aria-label": label, onchange: () => onchange(select.value) },
    options.map(([value, text]) => h("option", { value }, text)),
  );
  return select;
}

// Every status has a sign and a word as well as a colour.
const STATUSES = {
  passed: { sign: "✓", word: "passed", tone: "good" },
  failed: { sign: "✕", word: "failed", tone: "bad" },
  error: { sign: "!", word: "error", tone: "warn" },
  not_run: { sign: "–", word: "not run", tone: "plain" },
};

const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);
const statusBadge = (status) =>
  badge(STATUSES[status].tone, `${STATUSES[status].sign} ${STATUSES[status].word}`);

// What is unknown is a dash, never zero.
const known = (format) => (value) => (value == null ? "–" : format(value));
const numbers = (options) => known(new Intl.NumberFormat("en", options).format);
const whole = numbers({});
const decimal = numbers({
  maximumFractionDigits: 3,
  maximumSignificantDigits: 3,
  roundingPriority: "morePrecision",
});
const dollars = known((usd) => {
  if (usd < 0.000001) return usd ? "<$0.000001" : "$0";
  const maximumFractionDigits = usd >= 1 ? 2 : usd >= 0.001 ? 4 : 6;
  return `$${usd.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits })}`;
});
const seconds = known((value) => (value < 1 ? `${Math.round(value * 1000)} ms` : `${+value.toFixed(1)} s`));
const percent = known((value) => {
  // One failure in 10,000 must not read as 100%.
  if (value > 0.999 && value < 1) return ">99.9%";
  return value > 0 && value < 0.001 ? "<0.1%" : `${+(value * 100).toFixed(1)}%`;
});
const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const figure = known((value) => (typeof value === "number" ? String(+value.toPrecision(10)) : asText(value)));
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const isEmpty = (value) =>
  value == null || value === "" || (typeof value === "object" && !Object.keys(value).length);

/** Looks up a user's name for something, which may well be "constructor". */
const lookUp = (object, name) => (Object.hasOwn(object, name) ? object[name] : undefined);
