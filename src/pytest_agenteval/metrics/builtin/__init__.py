"""The metrics that come with the plugin, each written as a user would write one."""
