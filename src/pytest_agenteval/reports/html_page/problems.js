// What went wrong, grouped: failures by missed threshold, errors, runs not made, flaky cases.

function problemsSection() {
  const cards = [
    groupsCard("Failures", summary.failures, "failed"),
    groupsCard("Errors, which are not the agent's doing", summary.errors, "error"),
    groupsCard("Not run", summary.unmade, "not_run"),
    flakyCard(),
  ].filter(Boolean);
  return cards.length ? cards : null;
}

function groupsCard(title, groups, status) {
  return (
    groups.length > 0 &&
    card(
      title,
      someOf(groups, (group) => groupItem(group, status), 10),
    )
  );
}

function groupItem(group, status) {
  const first = group.runs
    .map(([id, candidate, repeat]) =>
      caseById.get(id)?.runs.find((run) => candidateOf(run) === candidate && run.repeat === repeat),
    )
    .filter(Boolean);
  const { tone, sign } = group.required ? STATUSES[status] : STATUSES.error;
  const shares = Object.entries(group.by_candidate).map(([name, times]) => `${name}: ${whole(times)}`);
  const reason = (run) => run.reasons.find(([metric]) => metric === group.metric)?.[1] ?? run.why;
  const item = (run) =>
    h("li", {}, runLink(run, runName(run)), " ", reason(run) !== group.title && muted(reason(run)));
  return h(
    "li",
    {},
    h(
      "div",
      { class: "head" },
      badge(tone, `${sign} ${count(group.count, "run")}`),
      h("strong", {}, group.title),
      !group.required && muted("only a warning"),
      h(
        "span",
        { class: "end" },
        gridLink(group.metric ? { missed: group.metric } : { show: status }, "In the grid"),
      ),
    ),
    summary.candidates.length > 1 && note(shares.join(" · ")),
    someOf(first, item, 3, h("ul")),
  );
}

function flakyCard() {
  const rows = page.flaky.flatMap((ids, number) => {
    const item = (id) => {
      const made = caseById.get(id).runs.filter((run) => run.candidate === number);
      const passed = made.filter((run) => run.status === "passed").length;
      return h("li", {}, caseLink(id, number), muted(` ✓ ${whole(passed)} of ${whole(made.length)}`));
    };
    return ids.length
      ? h(
          "div",
          {},
          h("dt", {}, candidateName(summary.candidates[number], number)),
          h("dd", {}, someOf(ids, item, 12, h("ul", { class: "inline" }))),
        )
      : [];
  });
  return (
    rows.length > 0 && card("Flaky cases, which both passed and failed", h("dl", { class: "facts" }, rows))
  );
}
