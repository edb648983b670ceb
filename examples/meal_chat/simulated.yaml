# pytest collects this file only when it is named. It needs OPENAI_API_KEY:
# the local model is too small to play a user or to judge.
name: meal-chat-simulated
description: The nutrition assistant in a chat with a user whom a model plays.
kind: conversation
agent: {id: nutrition-chat}
models: [OpenAI:gpt-4o-mini]
user_model: OpenAI:gpt-4.1-mini
judge: OpenAI:gpt-4.1-mini
budget_usd: 0.10

cases:
  - id: says-little
    simulated_user:
      goal: Get a breakfast, a lunch and a dinner that are safe for you
      persona: In a hurry. Gives one fact at a time, and only when asked.
      facts: {calories: 2100, vegan: false, allergies: [gluten, dairy]}
      max_turns: 6

metrics:
  - {name: no_allergens, type: not_contains, params: {values: [Pancakes, Cheese sandwich, Lasagne]}}
  - {name: searches, type: tool_called, params: {name: search_recipes}, pass_threshold: {min: 1}}
