"""Renders a table of measurements as SVG bar charts."""

Table = dict[str, dict[str, float]]

PANEL_WIDTH, LABEL_WIDTH, MAX_BAR_WIDTH, ROW_HEIGHT = 440, 150, 220, 20


def render_chart(table: Table, highlighted_names: set[str]) -> str:
    """Renders one panel per metric in two columns, with independent linear scales."""
    panel_height = ROW_HEIGHT * (2 + max(map(len, table.values())))
    elements = []
    for panel_index, (title, row) in enumerate(table.items()):
        left, top = 10 + panel_index % 2 * PANEL_WIDTH, 24 + panel_index // 2 * panel_height
        elements.append(f'<text x="{left}" y="{top}" font-weight="bold">{title}</text>')
        for row_index, (name, value) in enumerate(row.items(), 1):
            y, width = (
                top + row_index * ROW_HEIGHT,
                max(1, round(MAX_BAR_WIDTH * value / max(row.values()))),
            )
            colour = "#0b6bcb" if name in highlighted_names else "#98a2ad"
            bar_attributes = f'x="{left + LABEL_WIDTH}" y="{y - 12}" width="{width}" height="14"'
            elements += [
                f'<text x="{left}" y="{y}">{name}</text>',
                f'<rect {bar_attributes} fill="{colour}"/>',
                f'<text x="{left + LABEL_WIDTH + width + 5}" y="{y}">{value:.4g}</text>',
            ]
    dimensions = f'width="{2 * PANEL_WIDTH}" height="{(len(table) + 1) // 2 * panel_height}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {dimensions} style="font: 12px sans-serif">',
            f'<rect {dimensions} fill="white"/>',
            *elements,
            "</svg>\n",
        ]
    )
