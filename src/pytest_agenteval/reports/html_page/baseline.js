// What changed since the baseline.

const CHANGES = {
  better: ["good", "▲ better"],
  worse: ["bad", "▼ worse"],
  inconclusive: ["plain", "≈ inconclusive"],
  same: ["plain", "= same"],
};

function baselineSection() {
  const { baseline } = summary;
  if (!baseline) return null;
  return [
    note(
      "Against ",
      h("code", {}, baseline.id),
      baseline.note && ` (${baseline.note})`,
      ". ",
      baseline.added.length > 0 && `Not in the baseline: ${baseline.added.join(", ")}. `,
      baseline.removed.length > 0 && `Only in the baseline: ${baseline.removed.join(", ")}.`,
    ),
    baseline.warnings.filter((text) => !summary.warnings.includes(text)).map(warning),
    h("div", { class: "columns thirds" }, baseline.candidates.map(diffCard)),
  ];
}

function diffCard(diff, place) {
  const number = summary.candidates.findIndex((each) => each.name === diff.name);
  const lists = [
    ["▼ Regressed", diff.regressed],
    ["▲ Improved", diff.improved],
    ["New, not paired", diff.added],
    ["Gone, not paired", diff.removed],
    ["Edited, not paired", diff.changed],
    ["Not scored on one side", diff.unscored],
  ].filter(([, ids]) => ids.length);
  const changes = page.changes[place].map(([name, values, change]) => [
    name,
    values,
    change && badge(...CHANGES[change]),
  ]);
  const heading = [
    candidateName(diff, number),
    diff.baseline_name && diff.baseline_name !== diff.name && muted(`against ${diff.baseline_name}`),
    diff.verdict ? badge(...CHANGES[diff.verdict]) : badge("plain", "not tested"),
  ];
  return card(
    heading,
    h("p", {}, diff.text),
    h(
      "dl",
      { class: "facts" },
      lists.map(([label, ids]) =>
        h(
          "div",
          {},
          h("dt", {}, `${label} (${whole(ids.length)})`),
          h(
            "dd",
            {},
            someOf(ids, (id) => h("li", {}, caseLink(id, number)), 8, h("ul", { class: "inline" })),
          ),
        ),
      ),
    ),
    fold("Metrics, before → after", () =>
      table("Metric changes", ["Metric", "Before → after", "Change"], changes),
    ),
  );
}

/** Opens the case's most telling run on this candidate: one that failed, if any did. */
function caseLink(id, candidate) {
  const made = caseById.get(id)?.runs.filter((run) => run.candidate === candidate) ?? [];
  const run = made.find((each) => each.status === "failed") ?? made[0];
  return run ? runLink(run, id) : id;
}
