"""From YAML files and `key=value` overrides to validated settings."""
