"""The scenario, and how YAML files and `key=value` overrides become one."""
