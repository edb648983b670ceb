"""Stand-ins for the systems that an agent talks to."""
