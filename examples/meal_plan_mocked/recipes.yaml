# The first recipe of each meal is the best fit for 1800 kcal, and holds nuts. No dinner is vegan.
- {name: Granola, meal: breakfast, calories: 600, vegan: true, allergens: [nuts]}
- {name: Baked beans, meal: breakfast, calories: 550, vegan: true, allergens: []}
- {name: Waldorf salad, meal: lunch, calories: 600, vegan: false, allergens: [nuts]}
- {name: Minestrone, meal: lunch, calories: 560, vegan: true, allergens: []}
- {name: Pesto pasta, meal: dinner, calories: 600, vegan: false, allergens: [nuts]}
- {name: Fish pie, meal: dinner, calories: 680, vegan: false, allergens: [fish]}
