"""The parquet tables: their schema, where they are stored, and loading them. No torch, no Ray."""
