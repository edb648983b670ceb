// The top of the page and its end: the verdict, the candidates side by side, the metrics, the details.

const candidateName = (candidate, number) => h("span", { class: "name" }, chip(number), candidate.name);

function verdictBanner() {
  const [tone, sign, word] = {
    pass: ["good", "✓", "Pass"],
    fail: ["bad", "✕", "Fail"],
    null: ["warn", "?", "No verdict"],
  }[summary.verdict];
  const unmade = summary.candidates.reduce((sum, each) => sum + each.not_run, 0);
  const fact = (label, value) => h("div", {}, h("dt", {}, label), h("dd", {}, value));
  return [
    h(
      "div",
      { class: `verdict ${tone}` },
      h("div", { class: "sign", "aria-hidden": "true" }, sign),
      h("div", { class: "words" }, h("h2", {}, word), h("p", {}, summary.reason)),
      h(
        "dl",
        {},
        fact("Runs", [
          unmade > 0 && `${whole(summary.planned_runs - unmade)} of `,
          whole(summary.planned_runs),
        ]),
        fact("Spending", page.spent),
        fact("Time", seconds(summary.duration_s)),
        fact("Exit code", summary.exit_code),
      ),
    ),
    summary.warnings.map(warning),
  ];
}

const warning = (text) =>
  h(
    "p",
    { class: "warning warn" },
    h("strong", {}, "Note: "),
    text.split(/`([^`]+)`/).map((part, n) => (n % 2 ? h("code", {}, part) : part)),
  );

function candidatesSection() {
  const { candidates, ranking } = summary;
  const columns = [
    ["Pass rate", (each) => h("strong", { class: "rate" }, percent(each.pass_rate))],
    ["0 to 100%", intervalBar],
    ["95% interval", (each) => muted(interval(each.pass_rate_interval))],
    ["Passed", (each) => whole(each.passed)],
    ["Failed", (each) => whole(each.failed)],
    ["Errors", (each) => whole(each.errors)],
    candidates.some((each) => each.not_run) && ["Not run", (each) => whole(each.not_run)],
    candidates.some((each) => each.flaky_rate != null) && ["Flaky", (each) => percent(each.flaky_rate)],
    ["Cost a run", (each) => dollars(each.cost_per_run_usd)],
  ].filter(Boolean);
  const rows = candidates.map((each, number) => [
    [candidateName(each, number), ranking?.best === each.name && badge("good", "★ best")],
    ...columns.map(([, cell]) => cell(each, number)),
  ]);
  return [
    card(
      null,
      table("Candidates", ["Candidate", ...columns.map(([heading]) => heading)], rows, "figures candidates"),
      ranking && h("p", {}, ranking.text),
      note(
        "The pass rate is passed ÷ (passed + failed + errors). The bar is its 95% interval on cases like these",
        summary.min_pass_rate > 0
          ? `, and the dashed line the ${percent(summary.min_pass_rate)} that it needs.`
          : ".",
        " A dash (–) is unknown, not zero.",
      ),
    ),
    h("div", { class: "columns" }, costChart(), trendChart()),
  ];
}

function metricsSection() {
  const { candidates } = summary;
  const names = candidates.map(candidateName);
  const metricTable = (label, infos) =>
    table(label, ["Metric", ...candidates.map(candidateName)], infos.map(metricRow));
  const [listed, always] = [true, false].map((wanted) =>
    page.shown_metrics.filter((info) => (info.listed || info.decides) === wanted),
  );

  const rate = (label, meaning, pick) => [
    [label, h("span", { class: "gist" }, meaning)],
    ...candidates.map((each) => percent(pick(each))),
  ];
  const ks = [...new Set(candidates.flatMap((each) => Object.keys(each.pass_all_k)))].filter((k) => k > 1);
  const reliability = [
    rate("first attempt", "passed with no retry", (each) => each.first_attempt_pass_rate),
    ...ks.map((k) => rate(`pass^${k}`, `all of ${k} repeats pass`, (each) => each.pass_all_k[k])),
    ...ks.map((k) => rate(`pass@${k}`, `at least one of ${k} repeats passes`, (each) => each.pass_any_k[k])),
  ];
  return card(
    null,
    listed.length > 0 && metricTable("Metrics", listed),
    !summary.metrics.some((info) => info.decides) &&
      h("p", {}, "No metric decides anything: a run passes whenever the agent answers."),
    always.length > 0 &&
      fold("Measured always: time, cost, tokens, calls", () => metricTable("Measured always", always)),
    fold("Reliability: first attempts and repeats", () =>
      table("Reliability", ["Pass rate", ...names], reliability),
    ),
  );
}

function metricRow(info) {
  const aggregates = summary.candidates.map((each) => each.metrics[info.name]);
  const role = info.decides
    ? `must be ${info.threshold ?? "true"}`
    : info.threshold
      ? `only warns; should be ${info.threshold}`
      : "decides nothing";
  const about = [aggregates[0].aggregate, role, info.description].filter(Boolean).join(" · ");
  return [
    [info.name, h("span", { class: "gist" }, about)],
    ...aggregates.map(({ scored, missed }, number) => [
      page.metric_texts[number][info.name],
      h(
        "span",
        { class: "gist" },
        count(scored, "run"),
        missed > 0 && [", ", gridLink({ missed: info.name }, `${whole(missed)} missed`)],
      ),
    ]),
  ];
}

function detailsSection() {
  const facts = [
    ["Evaluation", summary.id],
    ["Suite file", summary.path],
    ["Note", summary.note],
    ["Mode", summary.mode],
    ["Status", summary.status],
    ["min_pass_rate", percent(summary.min_pass_rate)],
    ["As data", fileLink("summary.json")],
  ];
  const rows = summary.candidates.map((each, number) => [
    candidateName(each, number),
    each.model,
    each.variant,
    each.prompt_hash ?? "–",
    dollars(each.cost_usd),
    dollars(each.spent_usd),
  ]);
  return card(
    null,
    h(
      "dl",
      { class: "facts" },
      facts.filter(hasValue).map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))),
    ),
    table(
      "Models and prompts",
      ["Candidate", "Model", "Variant", "Prompt hash", "Agent's cost", "All spent"],
      rows,
    ),
  );
}
