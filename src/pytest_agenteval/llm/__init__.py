"""The one gate that every model call passes."""
