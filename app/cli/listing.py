"""`demur list`."""

from demur.cli.output import Json, print_json, print_table, show


def list_(as_json: Json = False) -> None:
    """Show the data sets and protocols that `demur run` takes."""
    from demur.catalog.datasets import DATASETS

    entries = [
        {
            "name": dataset.name,
            "protocol": dataset.protocol,
            "prompts": dataset.rows,
            "expected": dataset.expected,
            "summary": dataset.summary,
            "licence": dataset.licence or None,
            "credit": dataset.credit or None,
            "source": dataset.origin.source if dataset.origin else None,
        }
        for dataset in DATASETS.values()
    ]
    if as_json:
        print_json(entries)
        return
    rows = [
        [d.name, d.summary, d.expected or "by row", d.licence, f"{d.rows:,}" if d.rows else ""]
        for d in DATASETS.values()
    ]
    print_table(["name", "what it is", "expected", "licence", "prompts"], rows, labels=4)
    show("")
    for credit in dict.fromkeys(d.credit for d in DATASETS.values() if d.credit):
        show(credit, "dim")
