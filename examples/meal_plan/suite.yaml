name: meal-plan
description: Does a worked example in the prompt help the assistant plan a day of meals?
agent: {id: 7}

models:
  - provider: OpenAI
    model: SmolLM2-360M
    api_base: ${LOCAL_MODEL_URL}  # set by the local_model fixture
    params: {temperature: 0, max_tokens: 80}
    pricing: {input_per_million: 0, output_per_million: 0}
fixtures: [local_model]
parallel: 1  # the local model answers one request at a time
min_pass_rate: 0  # report only: a model this small fails some cases
budget_usd: 0.10  # for when --model names a paid one

# `default` always runs too, with the agent's own prompt: prompts/worked-example.txt.
variants:
  - {name: no-example, system_prompt_file: prompts/no-example.txt}

cases: cases
metrics:
  - name: read_profile
    type: tool_called
    params: {name: get_profile}
    pass_threshold: {min: 1}
  - name: searches
    type: tool_called
    params: {name: search_recipes}
    pass_threshold: {max: 2}
