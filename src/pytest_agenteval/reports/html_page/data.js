// Reads what html.py embedded in the page.

const page = JSON.parse(document.getElementById("data").textContent);
const { summary } = page;

const cases = page.cases.map(([id, description, tags, input]) => ({
  id,
  description,
  tags,
  input,
  runs: [],
}));
const caseById = new Map(cases.map((each) => [each.id, each]));

// `reasons` are [the metric that it missed or null, what happened], the gravest first.
const runs = page.runs.map(([caseNumber, candidate, repeat, status, answer, reasons, file], number) => {
  const run = { number, case: cases[caseNumber], candidate, repeat, status, answer, reasons, file };
  run.missed = reasons.map(([metric]) => metric).filter(Boolean);
  run.why = reasons.map(([, text]) => text).join("\n");
  run.case.runs.push(run);
  return run;
});

const repeated = runs.some((run) => run.repeat > 1);
const candidateOf = (run) => summary.candidates[run.candidate].name;
const whose = (run) => candidateOf(run) + (repeated ? ` · repeat ${run.repeat}` : "");
const runName = (run) => `${run.case.id} · ${whose(run)}`;
const runLink = (run, ...content) => h("a", { href: `#run=${run.number}` }, content);
const fileLink = (file, text = file) =>
  h("a", { href: `./${file.split("/").map(encodeURIComponent).join("/")}` }, text);

/** The run as it is stored in runs/, or null where the page had no room for it. Parsed only when asked for. */
function storedRun(run) {
  const text = document.getElementById(`stored-${run.number}`)?.textContent;
  // A 64-bit id would lose its last digits as a JavaScript number.
  const keepDigits = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value;
  return text ? JSON.parse(text, /[ []-?\d{16}/.test(text) ? keepDigits : undefined) : null;
}
