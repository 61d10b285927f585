"""Text and HTML. All that is shown passes through here, where what comes from files is made harmless."""

from collections.abc import Iterable, Sequence

from ._native import printable

WIDEST_COLUMN = 90

Row = Sequence[object]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def text_of(cell: object) -> str:
    return "" if cell is None else f"{cell:.3g}" if isinstance(cell, float) else printable(str(cell))


def escaped(cell: object) -> str:
    import html

    # A notebook takes text between dollars for a formula.
    return html.escape(text_of(cell)).replace("$", "<span>$</span>")


class Display:
    def __init__(
        self, headline: str, heading: Row = (), rows: Sequence[Row] = (), most_rows: int = 20
    ) -> None:
        self.headline, self.heading, self.rows, self.most_rows = headline, heading, rows, most_rows
        # Each with its label: "problem", "note".
        self.messages: list[tuple[str, str]] = []

    def shown_rows(self) -> list[Row]:
        return [self.heading, *self.rows[: self.most_rows]] if self.rows else []

    def rest(self) -> list[str]:
        return [f"and {len(self.rows) - self.most_rows} more"] if len(self.rows) > self.most_rows else []

    def text(self) -> str:
        rows = [[text_of(cell) for cell in row] for row in self.shown_rows()]
        widths = [min(max(map(len, column)), WIDEST_COLUMN) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(
            [
                text_of(self.headline),
                *(f"{label}: {text_of(message)}" for label, message in self.messages),
                *(f"  {line}" for line in table + self.rest()),
            ]
        )

    def html(self) -> str:
        def cells(tag: str, row: Iterable[object]) -> str:
            return "".join(f'<{tag} style="text-align: left">{escaped(cell)}</{tag}>' for cell in row)

        parts = [f"<p><b>{escaped(self.headline)}</b></p>"]
        parts += [f"<div><b>{label}:</b> {escaped(message)}</div>" for label, message in self.messages]
        if rows := self.shown_rows():
            body = "".join(f"<tr>{cells('td', row)}</tr>" for row in rows[1:])
            parts.append(
                f"<table><thead><tr>{cells('th', rows[0])}</tr></thead><tbody>{body}</tbody></table>"
            )
        parts += [f"<p>{line}</p>" for line in self.rest()]
        return f"<div>{''.join(parts)}</div>"
