// Puts the page together.

const sections = [
  ["candidates", "Candidates", candidatesSection()],
  ["baseline", "Baseline", baselineSection()],
  ["metrics", "Metrics", metricsSection()],
  ["confusion", "Confusion", confusionSection()],
  ["problems", "What went wrong", problemsSection()],
  ["runs", "Runs", gridSection()],
  ["details", "Details", detailsSection()],
].filter(([, , content]) => content);

const themes = [
  ["light dark", "System theme"],
  ["light", "Light"],
  ["dark", "Dark"],
];

refill(
  document.querySelector("nav"),
  h(
    "div",
    {},
    sections.map(([id, title]) => h("a", { href: `#${id}` }, title)),
  ),
  choice("Theme", themes, (scheme) => (document.documentElement.style.colorScheme = scheme)),
);

refill(
  document.querySelector("main"),
  h(
    "header",
    {},
    h("h1", {}, summary.suite),
    note(
      [summary.description, summary.id, summary.note, summary.mode !== "live" && summary.mode]
        .filter(Boolean)
        .join(" · "),
    ),
  ),
  verdictBanner(),
  sections.map(([id, title, content]) => h("section", { id }, h("h2", {}, title), content)),
);

startViewer();
