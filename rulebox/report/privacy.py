"""How few rows it takes to give one of them away."""

from collections.abc import Collection, Mapping

from rulebox.rules.regions import Value

# The usual least cell size in published statistics.
FEWEST_ROWS = 5
POOLED = f"(others, under {FEWEST_ROWS} rows each)"


def pooled(
    counts: Mapping[Value, int], private: bool, keep: Collection[Value] = ()
) -> dict[Value, Value]:
    """The name to show for each value. In a private report the rare ones share a name."""
    return {
        value: POOLED if private and rows < FEWEST_ROWS and value not in keep else value
        for value, rows in counts.items()
    }
