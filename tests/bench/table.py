"""The benchmark's results, as Markdown tables and as a chart."""

from dataclasses import dataclass
from html import escape


@dataclass
class Row:
    """One metric. Lower is always better."""

    measure: str
    unit: str
    baton: float
    enet: float | None = None
    reference: float | None = None  # the strong reference's bytes, or the earlier release's time
    min_ratio: float | None = None  # the floor: ENet's value divided by Baton's
    aim_ratio: float | None = None
    max_value: float | None = None  # the floor
    aim_value: float | None = None
    charted: bool = False

    def format_target(self, min_ratio: float | None, max_value: float | None) -> str:
        if min_ratio is not None and self.enet is not None:
            expected, met = f"{min_ratio:.3g}x", self.enet >= self.baton * min_ratio
        elif max_value is not None:
            expected, met = f"at most {format_value(max_value)}", self.baton <= max_value
        else:
            return ""
        return f"{expected}: {'met' if met else 'MISSED'}"

    def format_ratio(self) -> str:
        return f"{self.enet / self.baton:.2f}x" if self.enet and self.baton else ""


def format_value(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


COLUMN_WIDTHS = [-62, 7, 7, 10, 9, -20, -20]  # negative for left alignment


def format_line(*cells: str) -> str:
    padded = (c.rjust(w) if w > 0 else c.ljust(-w) for c, w in zip(cells, COLUMN_WIDTHS))
    return "| " + " | ".join(padded) + " |"


def format_heading(title: str) -> str:
    names = format_line(title, "Baton", "ENet", "ENet/Baton", "Reference", "Floor", "Aim")
    rule = format_line(*("-" * (w - 1) + ":" if w > 0 else "-" * -w for w in COLUMN_WIDTHS))
    return f"\n{names}\n{rule}"


def format_row(row: Row) -> str:
    measure = f"{row.measure} ({row.unit})" if row.unit else row.measure
    return format_line(
        measure,
        format_value(row.baton),
        format_value(row.enet),
        row.format_ratio(),
        format_value(row.reference),
        row.format_target(row.min_ratio, row.max_value),
        row.format_target(row.aim_ratio, row.aim_value),
    )


def render_chart(rows: list[Row]) -> str:
    """A bar for each value of a row, scaled to the longest."""
    width, bar_width, pitch = 640, 440, 79
    shown = [row for row in rows if row.charted]
    height = pitch * len(shown) + 16
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        "<title>Baton and ENet side by side. Shorter is better.</title>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
    ]
    for index, row in enumerate(shown):
        top = pitch * index + 24
        parts.append(f'<text x="12" y="{top}" font-weight="bold">{escape(row.measure)}</text>')
        bars = [("Baton", row.baton, "#1769aa"), ("ENet", row.enet or 0, "#a0a6ad")]
        if row.reference and row.unit == "B":
            bars.insert(1, ("Delta", row.reference, "#6f7780"))
        for bar_index, (name, value, colour) in enumerate(bars):
            y = top + 7 + 17 * bar_index
            length = bar_width * value / max(bar[1] for bar in bars)
            parts += [
                f'<text x="12" y="{y + 11}">{name}</text>',
                f'<rect x="60" y="{y}" width="{length:.1f}" height="14" fill="{colour}"/>',
                f'<text x="{66 + length:.1f}" y="{y + 11}">{format_value(value)} {row.unit}</text>',
            ]
    return "\n".join([*parts, "</svg>\n"])
