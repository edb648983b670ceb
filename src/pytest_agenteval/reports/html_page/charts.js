// Draws pass rates: as intervals, against cost, and over the history. A candidate has a number and a colour.

const CHART = { width: 520, height: 230, left: 44, right: 20, top: 14, bottom: 40 };
const SERIES_COLOURS = 6;

const series = (number) => `series-${number % SERIES_COLOURS}`;
const chip = (number) => h("span", { class: `chip ${series(number)}` }, number + 1);
const interval = (bounds) => (bounds ? bounds.map(percent).join(" – ") : "–");
const across = (share) => CHART.left + 16 + share * (CHART.width - CHART.left - CHART.right - 32);

/** From a pass rate to its height. The axis starts at the last round figure below all that it must show. */
function rateAxis(entries) {
  const lowest = Math.min(...entries.map((each) => each.pass_rate_interval?.[0] ?? each.pass_rate ?? 1));
  const floor = [0.8, 0.6, 0.2, 0].find((each) => each <= lowest);
  const up = (rate) => CHART.top + ((1 - rate) / (1 - floor)) * (CHART.height - CHART.top - CHART.bottom);
  return { floor, up };
}

function intervalBar({ pass_rate: rate, pass_rate_interval: bounds }, number) {
  const at = (share) => `${100 * share}%`;
  return h(
    "div",
    { class: `interval ${series(number)}` },
    bounds && h("span", { class: "range", style: { left: at(bounds[0]), width: at(bounds[1] - bounds[0]) } }),
    summary.min_pass_rate > 0 && h("span", { class: "needed", style: { left: at(summary.min_pass_rate) } }),
    rate != null && h("span", { class: "point", style: { left: at(rate) } }),
  );
}

/** Axes with the pass rate upwards. `ticks` are [share of the width, text]. */
function rateChart(label, caption, { floor, up }, ticks, marks) {
  const level = (rate, kind) =>
    svg("line", { class: kind, x1: CHART.left, x2: CHART.width - CHART.right, y1: up(rate), y2: up(rate) });
  const text = (x, y, anchor, content) => svg("text", { x, y, "text-anchor": anchor }, content);
  const box = `0 0 ${CHART.width} ${CHART.height}`;
  return svg(
    "svg",
    { class: "chart", viewBox: box, role: "img", "aria-label": label },
    [0, 1, 2, 3, 4]
      .map((n) => 1 - (n * (1 - floor)) / 4)
      .map((rate) => [level(rate, "rule"), text(CHART.left - 6, up(rate) + 4, "end", percent(rate))]),
    summary.min_pass_rate > 0 && summary.min_pass_rate >= floor && level(summary.min_pass_rate, "needed"),
    ticks.map(([share, content]) => text(across(share), up(floor) + 22, "middle", content)),
    text(across(0.5), CHART.height - 3, "middle", caption),
    marks,
  );
}

function ratePoint(
  x,
  { up },
  { pass_rate: rate, pass_rate_interval: bounds },
  number,
  title,
  numbered = true,
) {
  return svg(
    "g",
    { class: series(number) },
    svg("title", {}, `${title}: ${percent(rate)} (${interval(bounds)})`),
    bounds && svg("line", { class: "whisker", x1: x, x2: x, y1: up(bounds[0]), y2: up(bounds[1]) }),
    svg("circle", { cx: x, cy: up(rate), r: numbered ? 9 : 3.5 }),
    numbered && svg("text", { class: "number", x, y: up(rate) + 4, "text-anchor": "middle" }, number + 1),
  );
}

const legend = (candidates) =>
  h(
    "p",
    { class: "legend" },
    candidates.map((candidate) => h("span", {}, chip(summary.candidates.indexOf(candidate)), candidate.name)),
  );

function costChart() {
  const priced = summary.candidates.filter((each) => each.cost_per_run_usd != null && each.pass_rate != null);
  const highest = Math.max(...priced.map((each) => each.cost_per_run_usd));
  if (priced.length < 2 || highest === 0) return null;
  const unit = 10 ** Math.floor(Math.log10(highest / 4));
  const step = unit * [1, 2, 5, 10].find((factor) => 4 * unit * factor >= highest);
  const steps = Math.ceil(highest / step);
  const ticks = Array.from({ length: steps + 1 }, (_, n) => [n / steps, dollars(n * step)]);
  const axis = rateAxis(priced);
  const points = priced.map((each) =>
    ratePoint(
      across(each.cost_per_run_usd / (steps * step)),
      axis,
      each,
      summary.candidates.indexOf(each),
      `${each.name} at ${dollars(each.cost_per_run_usd)} a run`,
    ),
  );
  return card(
    "Pass rate against cost",
    rateChart(
      "Pass rate against cost; the table of candidates has the figures",
      "the agent's cost of a run",
      axis,
      ticks,
      points,
    ),
    legend(priced),
    priced.length < summary.candidates.length &&
      note("Candidates with an unknown cost or no runs are left out."),
  );
}

function trendChart() {
  const ids = [...new Set(page.history.map((entry) => entry.id))];
  if (ids.length < 2) return null;
  const share = (entry) => ids.indexOf(entry.id) / (ids.length - 1);
  const axis = rateAxis(
    page.history.filter((entry) => summary.candidates.some((each) => each.name === entry.candidate)),
  );
  const lines = summary.candidates.map((candidate, number) => {
    const entries = page.history.filter(
      (entry) => entry.candidate === candidate.name && entry.pass_rate != null,
    );
    // Side by side, so that candidates with one pass rate do not hide each other.
    const x = (entry) => across(share(entry)) + 12 * ((number + 0.5) / summary.candidates.length - 0.5);
    const points = entries.map((entry) => [x(entry), axis.up(entry.pass_rate)]).join(" ");
    return [
      svg("polyline", { class: series(number), points }),
      entries.map((entry) =>
        ratePoint(
          x(entry),
          axis,
          entry,
          number,
          `${entry.note ?? entry.id}, ${candidate.name}`,
          entry === entries.at(-1),
        ),
      ),
    ];
  });
  const day = (id) => id.slice(0, "2027-01-02".length);
  const ticks = [
    [0, day(ids[0])],
    [1, ids.at(-1) === summary.id ? "this one" : day(ids.at(-1))],
  ];
  const rows = () =>
    page.history
      .toReversed()
      .map((entry) => [
        entry.id,
        entry.candidate,
        percent(entry.pass_rate),
        whole(entry.runs),
        dollars(entry.cost_usd),
        entry.mode,
        entry.status,
        entry.git_commit ?? "",
        entry.note ?? "",
      ]);
  const headings = [
    "Evaluation",
    "Candidate",
    "Pass rate",
    "Runs",
    "Cost",
    "Mode",
    "Status",
    "Commit",
    "Note",
  ];
  return card(
    "Trend",
    rateChart(
      "Pass rates over the history; the table below has the figures",
      `the last ${ids.length} evaluations, whose cases may differ`,
      axis,
      ticks,
      lines,
    ),
    legend(summary.candidates),
    fold("History as a table", () => table("History", headings, rows())),
  );
}
