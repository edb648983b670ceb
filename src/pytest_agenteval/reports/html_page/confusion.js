// Confusion matrices as heat maps, after their most confused pairs.

const LABELS_AT_A_GLANCE = 12;
const MOST_LABELS_DRAWN = 300;

function confusionSection() {
  const names = [...new Set(summary.candidates.flatMap((each) => Object.keys(each.confusion)))];
  return names.length ? names.map(confusionCard) : null;
}

function confusionCard(name) {
  const candidates = summary.candidates.filter((each) => lookUp(each.confusion, name));
  const body = h("div");
  const draw = (number) => refill(body, confusionOf(candidates[number].confusion[name]));
  draw(0);
  const scores = candidates.map((each) => {
    const { accuracy, macro_f1: f1, kappa, runs: crossed } = each.confusion[name];
    return [
      candidateName(each, summary.candidates.indexOf(each)),
      percent(accuracy),
      decimal(f1),
      decimal(kappa),
      whole(crossed),
    ];
  });
  return card(
    name,
    table(`Scores of ${name}`, ["Candidate", "Accuracy", "Macro F1", "Cohen's kappa", "Runs"], scores),
    candidates.length > 1 &&
      h(
        "label",
        { class: "controls" },
        "Matrix of",
        choice(
          `Matrix of ${name} for`,
          candidates.map((each, number) => [number, each.name]),
          draw,
        ),
      ),
    body,
  );
}

function confusionOf(confusion) {
  const { labels, columns, most_confused: mixups, by_label: byLabel } = confusion;
  const large = labels.length > LABELS_AT_A_GLANCE;
  const mixed = [...new Set(mixups.flatMap(({ expected, actual }) => [expected, actual]))].slice(
    0,
    LABELS_AT_A_GLANCE,
  );
  const pairs = mixups
    .slice(0, LABELS_AT_A_GLANCE)
    .map(({ expected, actual, count: times }) => [
      expected,
      actual,
      `${whole(times)} of ${whole(byLabel[expected].support)}`,
    ]);
  const labelScores = () =>
    Object.entries(byLabel)
      .sort(([, a], [, b]) => (a.f1 ?? 2) - (b.f1 ?? 2))
      .map(([label, { precision, recall, f1, support }]) => [
        label,
        ...[precision, recall, f1, support].map(decimal),
      ]);
  return [
    h(
      "div",
      { class: "columns" },
      h(
        "div",
        {},
        h("h4", {}, "Most confused"),
        pairs.length
          ? table("Most confused", ["Expected", "Answered", "Runs"], pairs, "figures pairs")
          : note("None."),
      ),
      !large
        ? h("div", {}, h("h4", {}, "Expected (rows) against answered (columns)"), heatMap(confusion, columns))
        : mixed.length > 0 &&
            h(
              "div",
              {},
              h("h4", {}, "Among those labels: expected (rows) against answered (columns)"),
              heatMap(confusion, mixed),
            ),
    ),
    columns.length > labels.length &&
      note(`${columns.at(-1)} is no answer, or one that is none of the labels.`),
    large &&
      fold(`All ${whole(labels.length)} labels`, () =>
        labels.length > MOST_LABELS_DRAWN
          ? note("Too many to draw. The whole matrix is in ", fileLink("summary.json"), ".")
          : heatMap(confusion, columns),
      ),
    fold("Scores by label, lowest F1 first", () =>
      table("Scores by label", ["Label", "Precision", "Recall", "F1", "Expected"], labelScores()),
    ),
  ];
}

/** The rows and columns of the `shown` labels. A cell's shade is its share of its whole row. */
function heatMap({ labels, columns, matrix }, shown) {
  const places = shown.map((label) => columns.indexOf(label));
  const rows = places
    .filter((place) => place < labels.length)
    .map((row) => {
      const total = matrix[row].reduce((sum, times) => sum + times, 0);
      return h(
        "tr",
        {},
        h("th", { scope: "row", title: labels[row] }, h("span", {}, labels[row])),
        places.map((column) => {
          const times = matrix[row][column];
          if (!times) return h("td", { class: row === column && "right" });
          return h(
            "td",
            {
              class: row === column ? "right heat" : "heat",
              style: { "--share": `${14 + (36 * times) / total}%` },
              title: `expected ${labels[row]}, answered ${columns[column]}: ${whole(times)} of ${whole(total)}`,
            },
            times,
          );
        }),
      );
    });
  const headings = shown.map((label) => h("th", { scope: "col", title: label }, h("span", {}, label)));
  return scroller(
    "Confusion matrix",
    h(
      "table",
      { class: shown.length > LABELS_AT_A_GLANCE + 1 ? "matrix dense" : "matrix" },
      h("thead", {}, h("tr", {}, h("td"), headings)),
      h("tbody", {}, rows),
    ),
  );
}
