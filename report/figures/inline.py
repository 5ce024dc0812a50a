"""Turns matplotlib's SVG into markup that can share a web page with others."""

import re
from xml.etree import ElementTree

from demur.report.figures.style import COLOURS, GRID, INK, PAPER

# The series' colours are dim on a dark page, which may give lighter ones.
_THEMED = {colour: f"--series-{n}" for n, colour in enumerate(COLOURS)}
_THEMED |= {INK: "--ink", GRID: "--grid", PAPER: "--paper"}


def inlined(svg: bytes, prefix: str, described: str) -> str:
    """With ids that start with `prefix`, themed colours, and nothing that points outside it."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = dict(_attribute(*pair, prefix) for pair in element.attrib.items())
        if element.tag == "text":
            # A click on a cell's number must reach the cell.
            element.set("pointer-events", "none")
        else:
            element.text = None
        element.tail = None
    for parent in list(root.iter()):
        # A style grid in an SVG would apply to the whole page.
        parent[:] = [child for child in parent if child.tag not in ("metadata", "style")]
    root.attrib |= {"role": "img", "aria-label": described, "stroke-linejoin": "round"}
    return ElementTree.tostring(root, encoding="unicode")


def _attribute(name: str, value: str, prefix: str) -> tuple[str, str]:
    name = name.rpartition("}")[2]
    if name == "id":
        return name, f"{prefix}-{value}"
    if name == "href" and value.startswith("#"):
        return name, f"#{prefix}-{value[1:]}"
    if name == "d":
        return name, " ".join(value.split())
    if name == "style":
        value = re.sub("|".join(_THEMED), lambda c: f"var({_THEMED[c[0]]}, {c[0]})", value)
        value = re.sub(r"(stroke-opacity: )([\d.]+)", r"\1max(\2, var(--faintest, 0))", value)
    return name, value.replace("url(#", f"url(#{prefix}-")
