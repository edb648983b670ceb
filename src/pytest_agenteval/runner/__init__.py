"""Plans an evaluation's runs and makes them."""
