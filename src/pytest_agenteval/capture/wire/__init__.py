"""The formats that providers speak, each translated to and from ours."""
