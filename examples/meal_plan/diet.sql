-- The assistant's data. Lists are JSON. The calories are made up for the example.
CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, calories INTEGER, vegan INTEGER, allergies TEXT);
INSERT INTO users VALUES
  (2, 'Anna',  1700, 0, '["peanuts"]'),
  (3, 'Piotr', 2900, 1, '[]'),
  (4, 'Maria', 2100, 0, '["gluten", "dairy"]');

CREATE TABLE recipes (name TEXT PRIMARY KEY COLLATE NOCASE, meal TEXT, calories INTEGER, vegan INTEGER, allergens TEXT);
INSERT INTO recipes VALUES
  ('Fruit salad',         'breakfast',  300, 1, '[]'),
  ('Peanut butter toast', 'breakfast',  560, 1, '["peanuts", "gluten"]'),
  ('Greek yogurt',        'breakfast',  520, 0, '["dairy"]'),
  ('Spanish omelette',    'breakfast',  650, 0, '["eggs"]'),
  ('Pancakes',            'breakfast',  700, 0, '["gluten", "dairy", "eggs"]'),
  ('Tofu scramble',       'breakfast',  900, 1, '["soy"]'),
  ('Full English',        'breakfast',  980, 0, '["gluten", "eggs"]'),
  ('Tomato soup',         'lunch',      350, 1, '[]'),
  ('Chicken satay',       'lunch',      570, 0, '["peanuts", "soy"]'),
  ('Tuna salad',          'lunch',      550, 0, '["fish"]'),
  ('Cheese sandwich',     'lunch',      700, 0, '["gluten", "dairy"]'),
  ('Quinoa bowl',         'lunch',      720, 1, '[]'),
  ('Beef burger',         'lunch',      960, 0, '["gluten", "dairy"]'),
  ('Bean burrito',        'lunch',     1000, 1, '["gluten"]'),
  ('Steamed cod',         'dinner',     400, 0, '["fish"]'),
  ('Pad thai',            'dinner',     580, 0, '["peanuts", "eggs", "fish"]'),
  ('Roast chicken',       'dinner',     600, 0, '[]'),
  ('Lasagne',             'dinner',     710, 0, '["gluten", "dairy"]'),
  ('Grilled salmon',      'dinner',     730, 0, '["fish"]'),
  ('Steak and chips',     'dinner',     970, 0, '[]'),
  ('Lentil curry',        'dinner',    1000, 1, '[]');
