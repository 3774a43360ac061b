"""Why rules answer as they do: reasons, changes, importance, LIME, differences and edits."""
