kind: conversation
agent: {python: "desk:agent"}
models: [OpenAI:gpt-4o-mini]
judge: OpenAI:gpt-4.1-mini
min_pass_rate: 0
integrations:
  - {interface: "desk:Diary", config: {data: {free: [Friday]}, behaviour: {book: {returns: "Booked for {day}"}}}}
metrics:
  - {name: outcome, type: classification}
  - {name: kind, type: llm_judge, params: {criteria: [It is kind]}, pass_threshold: {min: 1}}
cases:
  - {id: books, tags: [smoke], user_messages: ["Friday, please"], expected: booked}
  - {id: shouts, user_messages: [Shout], expected: refused}
  - {id: outage, user_messages: [Żurek], expected: refused}
