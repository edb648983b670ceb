description: Routes a support message to the right team.

# A plain Python function, so this suite passes with no API key.
agent: {python: "agent:route"}

# To evaluate a model instead, set OPENAI_API_KEY and replace the line above with these:
#
# agent:
#   system_prompt: "Route the support message. Answer with one word: billing, shipping or account."
#   prompt: "{message}"
# models:
#   - {provider: OpenAI, model: gpt-4o-mini, params: {max_tokens: 20}}

cases: cases.csv

metrics:
  - {name: team, type: classification, params: {labels: [billing, shipping, account]}}

min_pass_rate: 0.8  # below this, pytest exits with 1
budget_usd: 0.10    # a hard cap on what one `pytest` call spends on this suite
