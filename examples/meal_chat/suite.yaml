name: meal-chat
description: The nutrition assistant in a chat, where it must ask for what it needs.
kind: conversation
agent: {id: nutrition-chat}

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

cases:
  - id: peanut-allergy
    user_messages:
      - Hello, what should I eat today?
      - 1700 calories. I am not vegan. I am allergic to peanuts.
    expected:
      output: [Greek yogurt, Tuna salad, Roast chicken]
  - id: changes-mind
    description: The second answer must follow the new diet
    user_messages:
      - Plan my meals. I eat 2900 calories, I am not vegan and I have no allergies.
      - I have just gone vegan. Please search again.
    expected:
      output: [Tofu scramble, Bean burrito, Lentil curry]

metrics:
  - {name: names_the_meals, type: contains, params: {ignore_case: true}}
  - {name: searches, type: tool_called, params: {name: search_recipes}, pass_threshold: {min: 1, max: 3}}
