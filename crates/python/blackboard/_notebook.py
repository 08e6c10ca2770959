"""Renders an outcome as HTML for notebooks. All board text is escaped."""

from html import escape

from ._results import Entry, Outcome

TEXT_STYLE = 'style="text-align:left;white-space:pre-wrap;vertical-align:top"'


def render_entry_row(entry: Entry) -> str:
    quotes = "".join(
        f"<br><b>{escape(citation.source)}{f':{citation.line}' if citation.line else ''}</b> "
        f"<code>{escape(citation.quote)}</code>"
        for citation in entry.cites
    )
    cells = [entry.id, entry.round, escape(entry.author), escape(entry.content) + quotes]
    cells.append(
        "undermined" if entry.undermined else "" if entry.confidence is None else entry.confidence
    )
    return "<tr>" + "".join(f"<td {TEXT_STYLE}>{cell}</td>" for cell in cells) + "</tr>"


def render_outcome_html(outcome: Outcome) -> str:
    parts = [("Solution", outcome.solution)]
    if not outcome.solved:
        parts = [
            ("Best candidate", outcome.best_candidate),
            ("Objection", outcome.objection),
            ("Question for you", outcome.question),
            ("Error", outcome.error),
        ]
    parts.append(("Not found in the evidence", "; ".join(outcome.unverified)))
    paragraphs = "".join(
        f"<p {TEXT_STYLE}><b>{label}:</b> {escape(text)}</p>" for label, text in parts if text
    )
    header_cells = "".join(
        f"<th {TEXT_STYLE}>{name}</th>" for name in ("Entry", "Round", "Author", "", "Confidence")
    )
    usage = outcome.usage
    tokens = usage.input_tokens + usage.output_tokens
    # These classes keep MathJax from typesetting text between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><h4>{escape(outcome.headline)}</h4>'
        f"{paragraphs}"
        f"<table><tr>{header_cells}</tr>{''.join(map(render_entry_row, outcome.board[1:]))}</table>"
        f"<p>{usage.calls} model calls, {tokens:,} tokens</p></div>"
    )
