"""The lineage file: families of models, each in the order of release."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from demur.catalog.errors import InputError
from demur.catalog.reading.columns import fold
from demur.catalog.reading.rows import Row
from demur.catalog.reading.table import Column, read_table

_SHAPE = '{"lineages": {"FAMILY": {"members": [{"model_id": "..."}, ...]}}}'


@dataclass(frozen=True)
class Member:
    model_id: str
    display_name: str = ""

    def among(self, models: Mapping[str, Mapping[str, str]]) -> list[str]:
        """The models that this names: by id, or failing that by display name.

        `models` gives what the models file says of each. An id may lack the provider's name.
        """
        shown = self.display_name.casefold()
        return (
            [name for name in models if name == self.model_id]
            or [
                name
                for name, about in models.items()
                if self.model_id in (about.get("model_id"), name.partition("/")[2])
            ]
            or [
                name
                for name, about in models.items()
                if shown and about.get("display_name", "").strip().casefold() == shown
            ]
        )


def read_lineage(path: Path) -> tuple[dict[str, list[Member]], list[str]]:
    """Each family's members, oldest first, and notices. Raises InputError."""
    try:
        table = read_table(path, [Column("lineages", ("families",), required=True)])
    except InputError as error:
        if "'lineages' column" not in str(error):
            raise
        raise InputError(f'{path}: no "lineages" object. Write the file like {_SHAPE}') from None
    families = table.rows[0].values.get("lineages")
    if len(table.rows) > 1 or not isinstance(families, dict) or not families:
        raise InputError(f"{path}: not one object of families. Write the file like {_SHAPE}")
    read = {name: _members(one, f"{path}, family {name!r}") for name, one in families.items()}
    return read, table.notices


def _members(family: object, where: str) -> list[Member]:
    entries = _keyed(family).get("members") if isinstance(family, dict) else family
    if not isinstance(entries, list):
        raise InputError(f'{where}: no list of "members". Write the file like {_SHAPE}')
    members: dict[str, Member] = {}
    for number, entry in enumerate(entries, 1):
        values = _keyed(entry) if isinstance(entry, dict) else {"modelid": entry}
        row = Row(
            {"model_id": values.get("modelid"), "display_name": values.get("displayname")},
            f"{where}, member {number}",
        )
        if not (model_id := row.text("model_id").strip()):
            raise InputError(f'{row.where}: no "model_id". Add the id of the model.')
        if model_id in members:
            raise InputError(f"{row.where}: {model_id!r} is listed twice. Remove one of them.")
        members[model_id] = Member(model_id, row.text("display_name").strip())
    return list(members.values())


def _keyed(entry: Mapping[str, object]) -> dict[str, object]:
    return {fold(key): value for key, value in entry.items()}
