// The dialog that shows one run, or two side by side. The address (#run=3, #run=3,4) says which.

// Characters of one text. A browser takes many seconds to wrap a megabyte.
const SHOWN_AT_FIRST = 3000;
const SHOWN_AT_MOST = 100_000;

const viewer = document.getElementById("viewer");

/** Replaces the address, so that Back leaves the dialog however many runs were looked at. */
const go = (...shown) => location.replace(`#run=${shown.map((run) => run.number)}`);

function followAddress() {
  const numbers = /^#run=(\d+)(?:,(\d+))?$/.exec(location.hash)?.slice(1) ?? [];
  const shown = numbers.map((number) => runs[number]).filter(Boolean);
  if (!shown.length) return viewer.close();
  const focused = viewer.contains(document.activeElement) ? document.activeElement.id : "";
  viewer.classList.toggle("pair", shown.length > 1);
  refill(
    viewer,
    viewerHeader(shown),
    h("div", { class: "body", id: "trace", tabindex: 0 }, viewerBody(shown)),
  );
  if (!viewer.open) viewer.showModal();
  (viewer.querySelector(`[id="${focused}"]:enabled`) ?? document.getElementById("trace")).focus();
}

function startViewer() {
  addEventListener("hashchange", followAddress);
  viewer.addEventListener("click", (event) => event.target === viewer && viewer.close());
  viewer.addEventListener("close", () => {
    if (!viewer.open && location.hash.startsWith("#run=")) history.replaceState(null, "", "#");
  });
  followAddress();
}

function viewerHeader([run, other]) {
  const { id, description, tags } = run.case;
  const siblings = run.case.runs.filter((each) => each !== run);
  const options = siblings.map((each) => [each.number, `${STATUSES[each.status].sign} ${whose(each)}`]);
  const compare = choice(
    "Compare with",
    [["", other ? "Show it alone" : "Compare with…"], ...options],
    (number) => (number ? go(run, runs[number]) : go(run)),
  );
  Object.assign(compare, { id: "compare", value: other?.number ?? "" });

  // Steps through what the grid's filters let through.
  const listed = filteredRuns();
  const step = (name, by) => {
    const next = listed.includes(run) && listed[listed.indexOf(run) + by];
    return h("button", { id: name, disabled: !next, onclick: () => go(next) }, name);
  };
  return h(
    "header",
    {},
    h(
      "div",
      {},
      h("h2", { id: "viewer-title" }, id),
      note(
        description,
        " ",
        tags.map((tag) => h("span", { class: "tag" }, tag)),
      ),
    ),
    h(
      "div",
      { class: "controls" },
      (siblings.length > 0 || other) && compare,
      step("Previous", -1),
      step("Next", 1),
      h("button", { onclick: () => viewer.close() }, "Close"),
    ),
  );
}

function viewerBody(shown) {
  const stored = shown.map(storedRun);
  const headings = h(
    "div",
    { class: "sides headings" },
    shown.map((run, n) => runHeading(run, stored[n], n)),
  );
  if (stored.includes(null)) return [headings, h("div", { class: "sides" }, shown.map(briefly))];
  const parts = stored.map(runParts);
  return [
    headings,
    parts[0].map(({ title, rows }, n) => {
      const lines = parts[1] ? align(rows, parts[1][n].rows, (row) => row.key) : rows.map((row) => [row]);
      return (
        lines.length > 0 && [h("h3", {}, title), someOf(lines, lineOf, 200, h("div", { class: "rows" }))]
      );
    }),
  ];
}

function runHeading(run, stored, side) {
  const facts = [
    repeated && `repeat ${run.repeat}`,
    stored?.duration_s != null && seconds(stored.duration_s),
    stored?.spent_usd > 0 && `spent ${dollars(stored.spent_usd)}`,
  ];
  return h(
    "div",
    { class: "head" },
    viewer.classList.contains("pair") && h(side ? "ins" : "del", {}, "differs"),
    statusBadge(run.status),
    h("strong", {}, candidateOf(run)),
    muted(facts.filter(Boolean).join(" · ")),
    run.file && fileLink(run.file, "JSON"),
  );
}

const briefly = (run) =>
  h(
    "div",
    {},
    run.file &&
      note("Only the start of this run's texts is in the page. All of it is in ", fileLink(run.file), "."),
    fieldLists([
      [
        ["Input", run.case.input],
        ["Output", run.answer],
        ["Why", run.why],
      ],
    ]),
  );

/** One row, or two rows side by side, of which one may be null. */
function lineOf(rows) {
  const sides = (cells) =>
    h(
      "div",
      { class: "sides" },
      cells.map((cell) => h("div", {}, cell)),
    );
  const heads = rows.map((row) =>
    row ? row.head && h("div", { class: "head" }, row.head) : muted("not in this run"),
  );
  const more = rows.map((row) => (row?.more ?? []).filter(hasValue));
  const folded = [...new Set(more.flat().map(([label]) => label))];
  const lists = fieldLists(rows.map((row) => row?.fields ?? []));
  return h(
    "div",
    { class: "row" },
    sides(rows.map((_, n) => [heads[n], lists[n]])),
    folded.length > 0 && fold(folded.join(", "), () => sides(fieldLists(more))),
  );
}

const hasValue = ([, value]) => value != null && value !== "";

/** A list of labelled texts for each side. With two sides, texts of one label have their differences marked. */
function fieldLists(sides) {
  const fields = sides.map((each) => new Map(each.filter(hasValue)));
  return fields.map(
    (own, side) =>
      own.size > 0 &&
      h(
        "dl",
        {},
        [...own.keys()].map((label) => {
          const texts = laidOutAlike(fields.map((each) => each.get(label) ?? ""));
          return h("div", {}, h("dt", {}, label), h("dd", {}, textBlock(texts, side, SHOWN_AT_FIRST)));
        }),
      ),
  );
}

/** Data on one line where it is short on every side, so that layout never shows as a difference. */
function laidOutAlike(values) {
  // Within JSON, a line break is always layout: those of its strings are escaped.
  const lines = values.map((value) =>
    typeof value === "string" ? value : asText(value).replace(/,\n */g, ", ").replace(/\n */g, ""),
  );
  return lines.every((line) => line.length <= 200) ? lines : values.map(asText);
}

function textBlock(texts, side, length) {
  // A text with no counterpart would be all marks, and hard to read.
  const compared = texts.length > 1 && texts.every(Boolean);
  const starts = texts.map((text) => text.slice(0, length));
  const marked = compared && starts[0] !== starts[1];
  const block = h("div", {}, h("pre", {}, marked ? markDifferences(...starts)[side] : starts[side]));
  const left = texts[side].length - length;
  if (left <= 0) return block;
  const differs = compared && texts[0].slice(length) !== texts[1].slice(length);
  const rest = `${count(left, "more character")}${differs ? ", with differences" : ""}`;
  const onclick = () => block.replaceWith(textBlock(texts, side, SHOWN_AT_MOST));
  return fill(block, {}, [
    length < SHOWN_AT_MOST
      ? h("button", { class: "more", onclick }, `Show ${rest}`)
      : note(`The run's JSON file has ${rest}.`),
  ]);
}
