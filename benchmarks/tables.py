"""How results are printed and stored."""

from collections.abc import Mapping, Sequence
from typing import Any


def print_table(title: str, rows: Mapping[str, Mapping[str, float]]) -> None:
    """As Markdown."""
    columns = column_names(list(rows.values()))
    print(f"\n| {' | '.join([title, *columns])} |\n{'|---' * (len(columns) + 1)}|")
    for name, row in rows.items():
        print(f"| {' | '.join([name, *(str(row.get(column, '')) for column in columns)])} |", flush=True)


def column_names(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def rounded(value: Any) -> Any:
    """With four significant digits in every float, however deeply it lies."""
    if isinstance(value, Mapping):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(item) for item in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value
