name: orders
description: Does the agent order what was asked for, and tell the truth when the shop fails?
agent:
  system_prompt_file: prompt.txt
  prompt: "{message}"
  tools: [shop:place_order]
  max_steps: 4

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

integrations:
  - interface: shop:Shop
    config:
      behaviour:
        find_sku:
          - {when: {product: mug}, returns: MUG-1}
          - {when: {product: plate}, returns: PLATE-1}
          - {when: {product: teapot}, raises: {error: TimeoutError, message: The shop timed out}}
          - {returns: null}
        create_order: {returns: "ORD-{n}", latency_ms: 20}

cases: cases.yaml
metrics:
  - name: right_orders
    type: mock_calls
    params: {method: create_order, skip_failed: true}
    pass_threshold: {min: 1}
