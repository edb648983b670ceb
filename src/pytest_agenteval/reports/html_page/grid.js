// The case × candidate grid, with its filters and search.

const MARKS_AT_FIRST = 1500;

const filters = { text: "", show: "", missed: "", tag: "" };
const controls = {};
const gridBody = h("div");
const gridCount = h("p", { class: "note", role: "status" });

const changedCases = (way) =>
  summary.candidates.map(
    (candidate) => new Set(summary.baseline?.candidates.find((diff) => diff.name === candidate.name)?.[way]),
  );
const [regressed, improved] = [changedCases("regressed"), changedCases("improved")];
const flaky = page.flaky.map((ids) => new Set(ids));

function candidatesDisagree({ runs }) {
  const scored = runs.filter((run) => run.status === "passed" || run.status === "failed");
  const passes = Map.groupBy(scored, (run) => run.candidate);
  const share = (own) => own.filter((run) => run.status === "passed").length / own.length;
  return new Set([...passes.values()].map(share)).size > 1;
}

const SHOWN = {
  "": ["All runs", () => true],
  unpassed: ["Not passed", (run) => run.status !== "passed"],
  passed: ["Passed", (run) => run.status === "passed"],
  failed: ["Failed", (run) => run.status === "failed"],
  error: ["Errors", (run) => run.status === "error"],
  not_run: ["Not run", (run) => run.status === "not_run"],
  flaky: ["Flaky", (run) => flaky[run.candidate].has(run.case.id)],
  split: ["Candidates disagree", (run) => (run.case.split ??= candidatesDisagree(run.case))],
  regressed: ["Regressed", (run) => regressed[run.candidate].has(run.case.id)],
  improved: ["Improved", (run) => improved[run.candidate].has(run.case.id)],
};

function searchText(run) {
  const stored = storedRun(run);
  const reasons = Object.values(stored?.metrics ?? {}).map((measurement) => measurement.reason);
  const { id, description, tags, input } = run.case;
  return [id, description, tags, input, run.answer, run.why, stored?.input, stored?.output, ...reasons]
    .map((value) => asText(value ?? ""))
    .join("\n")
    .toLowerCase();
}

function filteredRuns() {
  const words = filters.text.toLowerCase().split(/\s+/).filter(Boolean);
  return cases
    .flatMap((each) => each.runs)
    .filter(
      (run) =>
        SHOWN[filters.show][1](run) &&
        (!filters.missed || run.missed.includes(filters.missed)) &&
        (!filters.tag || run.case.tags.includes(filters.tag)) &&
        words.every((word) => (run.text ??= searchText(run)).includes(word)),
    );
}

/** A link from elsewhere in the page to the grid, with these filters set and the others cleared. */
function gridLink(wanted, text) {
  function onclick() {
    for (const name in filters) {
      filters[name] = wanted[name] ?? "";
      if (controls[name]) controls[name].value = filters[name];
    }
    drawGrid();
  }
  return h("a", { href: "#runs", onclick }, text);
}

function gridSection() {
  const set = (name) => (value) => ((filters[name] = value), drawGrid());
  const distinct = (lists) => [...new Set(lists.flat())].sort().map((value) => [value, value]);
  const offer = (name, label, any, options) =>
    options.length > 0 && (controls[name] = choice(label, [["", any], ...options], set(name)));
  const occurring = Object.entries(SHOWN).filter(([name, [, test]]) => name && runs.some(test));
  controls.text = h("input", {
    type: "search",
    "aria-label": "Search",
    placeholder: "Search ids, inputs, outputs and reasons  ( / )",
    oninput: (event) => set("text")(event.target.value),
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || viewer.open || event.target.matches("input, select")) return;
    event.preventDefault();
    controls.text.focus();
  });
  drawGrid();
  return card(
    null,
    h(
      "div",
      { class: "controls" },
      controls.text,
      offer(
        "show",
        "Status",
        "All runs",
        occurring.map(([name, [label]]) => [name, label]),
      ),
      offer("missed", "Missed threshold", "Any threshold", distinct(runs.map((run) => run.missed))),
      offer("tag", "Tag", "Any tag", distinct(cases.map((each) => each.tags))),
    ),
    gridCount,
    page.left_out && note(page.left_out),
    gridBody,
  );
}

function drawGrid() {
  const matching = new Set(filteredRuns());
  const rows = cases.filter((each) => each.runs.some((run) => matching.has(run)));
  const signs = Object.values(STATUSES)
    .map(({ sign, word }) => `${sign} ${word}`)
    .join(", ");
  gridCount.textContent =
    `${whole(matching.size)} of ${count(runs.length, "run")}, ` +
    `in ${count(rows.length, "case")}. Open one to read its trace: ${signs}.`;
  const atFirst = Math.min(50, Math.ceil((MARKS_AT_FIRST * cases.length) / runs.length));
  const [body, more] = someOf(rows, (each) => gridRow(each, matching), atFirst, h("tbody"));
  const headings = ["Case", ...summary.candidates.map((candidate) => candidate.name)];
  // The grid is one stop for Tab, and the arrow keys move within it.
  const grid = h(
    "table",
    { class: "grid", onkeydown: moveInGrid, onfocusin: takeTabStop },
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        headings.map((name) => h("th", { scope: "col" }, name)),
      ),
    ),
    body,
  );
  grid.querySelector("a")?.setAttribute("tabindex", 0);
  refill(gridBody, rows.length > 0 && [h("div", { class: "scroller" }, grid), more]);
}

function gridRow(each, matching) {
  const cells = summary.candidates.map((_, candidate) => {
    const own = each.runs.filter((run) => run.candidate === candidate);
    const telling = own.find((run) => run.why) ?? own[0];
    return h(
      "td",
      {},
      h(
        "div",
        { class: "cell" },
        own.map((run) =>
          h(
            "a",
            {
              class: `mark ${STATUSES[run.status].tone}${matching.has(run) ? "" : " aside"}`,
              href: `#run=${run.number}`,
              tabindex: -1,
              title: run.why || run.answer,
              "aria-label": `${runName(run)}: ${STATUSES[run.status].word}`,
            },
            STATUSES[run.status].sign,
          ),
        ),
        regressed[candidate].has(each.id) && badge("bad", "▼ regressed"),
        improved[candidate].has(each.id) && badge("good", "▲ improved"),
      ),
      h("span", { class: "gist" }, telling?.why || telling?.answer),
    );
  });
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, each.id, h("span", { class: "gist" }, each.description || each.input)),
    cells,
  );
}

function takeTabStop(event) {
  event.currentTarget.querySelector('[tabindex="0"]')?.setAttribute("tabindex", -1);
  event.target.setAttribute("tabindex", 0);
}

function moveInGrid(event) {
  const marks = (row) => [...(row?.querySelectorAll("a") ?? [])];
  const row = event.target.closest("tr");
  const place = marks(row).indexOf(event.target);
  const nearest = (other) => marks(other)[place] ?? marks(other).at(-1);
  const target = {
    ArrowLeft: marks(row)[place - 1],
    ArrowRight: marks(row)[place + 1],
    ArrowUp: nearest(row.previousElementSibling),
    ArrowDown: nearest(row.nextElementSibling),
  }[event.key];
  if (target && !event.altKey) (event.preventDefault(), target.focus());
}
