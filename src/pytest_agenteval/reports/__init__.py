"""Renders a summary for people: terminal, Markdown, HTML and CSV."""
