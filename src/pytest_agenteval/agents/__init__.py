"""The kinds of agent that a suite can name."""
