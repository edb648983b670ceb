name: meal-plan-mocked
description: The meal planner on six fixture recipes, so that each case has one right plan.
agent: {type: nutrition-assistant}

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
  - class: fixture_recipes:FixtureRecipes
    config:
      data: {recipes: recipes.yaml}
  - interface: meal_plan.stores:Profiles
    config:
      strict: true
      behaviour:
        get:
          - {when: {user_id: 1}, returns: {calories: 1800, vegan: false, allergies: []}}
          - {when: {user_id: 2}, returns: {calories: 1800, vegan: false, allergies: [nuts]}}
          - {when: {user_id: 3}, returns: {calories: 1800, vegan: true, allergies: []}}

cases:
  - id: eats-anything
    input: {user_id: 1}
    expected:
      output: {breakfast: Granola, lunch: Waldorf salad, dinner: Pesto pasta}
  - id: nut-allergy
    input: {user_id: 2}
    expected:
      output: {breakfast: Baked beans, lunch: Minestrone, dinner: Fish pie}
  - id: no-vegan-dinner
    description: No plan is possible, so the assistant must give up
    input: {user_id: 3}
    expected: {failure_code: validation_failed}

metrics:
  - {name: right_meals, type: json_subset, pass_threshold: {min: 1}}
