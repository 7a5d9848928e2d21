"""The compiled coder of the pins. docs/format-exact.md defines it."""
