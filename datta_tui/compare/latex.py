"""Tables for a LaTeX document that loads booktabs and graphicx."""

from datta_engine.comparison.tables import Comparison
from datta_tui.compare.sheets import WORSE, Sheet, sections
from datta_tui.text import printable

_MOST_COLUMNS = 8
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "_%&#${}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # which \\ and the rules would take for their options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", WORSE: r"$^\dagger$"}
)


def as_latex(comparison: Comparison, summary: bool) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    lines += [f"% Warning: {printable(warning)}" for warning in comparison.warnings]
    for section in sections(comparison, summary):
        for sheet in section.sheets:
            caption = " ".join([f"{sheet.title}. {section.title.removesuffix('.')}.", *sheet.notes])
            for start in range(0, len(sheet.columns), _MOST_COLUMNS):
                lines += _table(sheet, start, f"{sheet.title}, continued." if start else caption)
    return "\n".join(lines) + "\n"


def _table(sheet: Sheet, start: int, caption: str) -> list[str]:
    columns = sheet.columns[start : start + _MOST_COLUMNS]
    header = ["method", *(heading for heading, _ in columns)]
    numbers = ([cell.translate(_ESCAPES).replace("-", "$-$") for cell in cells] for _, cells in columns)
    rows = zip((label.translate(_ESCAPES) for label in sheet.labels), *numbers, strict=True)
    return [
        "",
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{caption.translate(_ESCAPES)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * len(columns)}}}",
        r"\toprule",
        " & ".join(heading.translate(_ESCAPES) for heading in header) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
