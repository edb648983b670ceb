// Turns a stored run into titled parts, each a list of rows, which viewer.js shows alone or beside another's.
//
// A row is { key, head, fields, more }. Rows of two runs are paired by `key`; `fields` and the folded `more`
// are [label, value] pairs, and are compared label by label.

function runParts(stored) {
  const { trace } = stored;
  return [
    { title: "Outcome", rows: outcomeRows(stored) },
    { title: "Metrics", rows: Object.entries(stored.metrics).flatMap(metricRows) },
    { title: "Conversation", rows: isDialogue(trace) ? conversationRows(trace) : [] },
    { title: "Timeline", rows: timelineRows(trace.steps) },
    { title: "Also recorded", rows: recordedRows(stored) },
  ];
}

const stepName = (text) => h("strong", {}, text);
const isProminent = ([name, measurement]) =>
  measurement.passed != null || !summary.metrics.some((info) => info.name === name && !info.listed);

function outcomeRows(stored) {
  const { failure } = stored;
  const { output: expectedOutput, ...alsoExpected } = stored.case.expected;
  return [
    ...stored.errors.map((fault) => ({
      key: "error",
      head: [statusBadge("error"), stepName(fault.source)],
      fields: [["", fault.message]],
    })),
    failure && {
      key: "failure",
      head: [stepName("The agent ended with"), h("code", {}, failure.code)],
      fields: [["", failure.message]],
      more: [["Traceback", failure.traceback]],
    },
    {
      key: "answer",
      fields: [
        ["Not run because", stored.not_run_reason],
        ["Input", isEmpty(stored.input) ? null : stored.input],
        ["Expected", isEmpty(alsoExpected) ? expectedOutput : stored.case.expected],
        ["Output", stored.output === "" ? '""' : stored.output],
      ],
    },
  ].filter(Boolean);
}

function metricRows([name, measurement]) {
  if (!isProminent([name, measurement])) return [];
  const { value, passed, required, threshold, reason, details, expected, actual } = measurement;
  const missed = required ? badge("bad", "✕ missed") : badge("warn", "! warning");
  const compared = [
    ["Expected", expected],
    ["Actual", actual],
  ];
  return [
    {
      key: name,
      head: [
        passed != null && (passed ? badge("good", "✓ met") : missed),
        stepName(name),
        h("span", { class: "value" }, value == null ? "no value" : figure(value)),
        threshold && muted(`${required ? "must" : "should"} be ${threshold}`),
      ],
      fields: [["Reason", reason], ...(passed === false ? compared : [])],
      more: [...(passed === false ? [] : compared), ["Details", details]],
    },
  ];
}

// A run recorded elsewhere has no model calls for the timeline: its messages are the whole story.
const isDialogue = (trace) => trace.conversation || !trace.steps.some((step) => step.kind === "model");

function conversationRows({ conversation, messages }) {
  const speakers = { user: "User", assistant: "Agent", tool: "Tool" };
  const rows = messages.map((message) => {
    const field = [speakers[message.role] ?? message.role, said(message)];
    return { key: message.role, [message.role in speakers ? "fields" : "more"]: [field] };
  });
  if (!conversation) return rows;
  const { end, turns, goal, persona, facts } = conversation;
  const head = [stepName("Ended as"), h("code", {}, end), muted(`after ${count(turns, "turn")}`)];
  const fields = [
    ["Goal", goal],
    ["Persona", persona],
    ["Facts", isEmpty(facts) ? null : facts],
  ];
  return [{ key: "ending", head, fields }, ...rows];
}

/** A chat message as people read it: its text, its attachments by kind, and the tools that it calls. */
function said(message) {
  const parts = Array.isArray(message?.content)
    ? message.content.map((part) => part?.text ?? `[${part?.type}]`)
    : [message?.content];
  const calls = [message?.tool_calls ?? []]
    .flat()
    .map((call) => `→ ${call?.function?.name}(${asText(call?.function?.arguments ?? "")})`);
  return [...parts, ...calls]
    .filter((part) => part != null && part !== "")
    .map(asText)
    .join("\n");
}

const STEP_ROWS = {
  model(step) {
    const who = { agent: "Model", judge: "Judge", user: "Simulated user" }[step.role];
    const { messages, ...settings } = step.request;
    const facts = [
      step.usage && `${whole(step.usage.input_tokens)} → ${whole(step.usage.output_tokens)} tokens`,
      step.cost_usd != null && dollars(step.cost_usd),
      step.retries > 0 && `retried ${count(step.retries, "time")}`,
      step.finish_reason === "length" && "cut off by the token limit",
      step.embedding && "embedding",
      step.lost && "its reply was lost, and may have been billed",
      step.replayed && "replayed",
    ];
    const asked = [messages ?? []].flat().map((message) => `[${message?.role}]\n${said(message)}`);
    return {
      key: step.role,
      head: [stepName(who), muted([step.model, ...facts.filter(Boolean)].join(" · "))],
      fields: [["Reply", said(step.reply)]],
      more: [
        ["Request", asked.join("\n\n")],
        ["Settings", isEmpty(settings) ? null : settings],
      ],
    };
  },
  tool: (step) => callRow("Tool", step.name, step),
  mock: (step) => callRow("Mock", `${step.integration}.${step.method}`, step),
  event: (step) => ({
    key: step.name,
    head: [stepName("Event"), h("code", {}, step.code ? `${step.name}: ${step.code}` : step.name)],
    fields: [["", step.message]],
  }),
};

const callRow = (kind, name, step) => ({
  key: `${kind} ${name}`,
  head: [stepName(kind), h("code", {}, name)],
  fields: [
    ["Arguments", step.args],
    ["Result", step.result],
  ],
});

function timelineRows(steps) {
  const end = steps.reduce((latest, step) => Math.max(latest, step.at + step.duration_s), 0);
  const share = (time) => `${(100 * time) / end}%`;
  return steps.map((step) => {
    const row = STEP_ROWS[step.kind](step);
    if (step.error) (row.head.push(statusBadge("error")), row.fields.push(["Error", step.error]));
    // Runs recorded elsewhere have no times.
    if (end > 0) {
      const style = { left: share(step.at), width: share(step.duration_s) };
      row.head.push(
        h(
          "span",
          { class: "when", title: `starts at ${seconds(step.at)}` },
          h("span", { class: "track" }, h("span", { class: `bar ${step.role ?? step.kind}`, style })),
          muted(step.duration_s ? seconds(step.duration_s) : ""),
        ),
      );
    }
    return row;
  });
}

function recordedRows({ trace, metrics, case: { extra } }) {
  const measured = Object.entries(metrics)
    .filter((entry) => !isProminent(entry))
    .map(([name, { value }]) => `${name}: ${figure(value)}`);
  const dialogue = trace.messages.map((message) => `[${message.role}]\n${said(message)}`).join("\n\n");
  return [
    ["Measured always", measured.join("\n")],
    ["Messages", isDialogue(trace) ? null : dialogue],
    ["Context", trace.context],
    ["Mock data afterwards", trace.state],
    ["Printed", trace.printed],
    ["Other columns of the case", extra],
  ]
    .filter(([, value]) => !isEmpty(value))
    .map((field) => ({ key: field[0], more: [field] }));
}
