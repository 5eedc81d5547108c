"""The files that a name stands for: one file, or those in a folder or a glob."""

import os
from dataclasses import dataclass, field
from glob import glob
from pathlib import Path
from urllib.parse import unquote

from countfit.errors import CountfitError
from countfit.phrases import quote

PARQUET, TEXT = (".parquet", ".pq"), (".csv", ".tsv", ".csv.gz", ".tsv.gz")


@dataclass(frozen=True)
class Source:
    name: str  # as the user gave it
    paths: list[str]
    is_single: bool
    others: list[str] = field(default_factory=list)  # files in a folder that are not read

    @staticmethod
    def of(source: str | os.PathLike[str]) -> "Source":
        if not isinstance(source, str | os.PathLike):
            raise CountfitError(
                f'Give the path of a file, or "-" for standard input, not {type(source).__name__}.'
            )
        name, path = os.fspath(source), os.path.expanduser(source)
        if os.path.isdir(path):
            inside = (each.relative_to(path) for each in Path(path).rglob("*"))
            # Spark and others keep their own records in names that start with _ or a dot.
            seen = (each for each in inside if not any(part[0] in "._" for part in each.parts))
            files = sorted(filter(os.path.isfile, (os.path.join(path, each) for each in seen)))
            paths = [each for each in files if each.lower().endswith(PARQUET + TEXT)]
            if not paths:
                raise CountfitError(f"{quote(name)} is a folder with no Parquet or CSV files in it.")
        elif os.path.exists(path) or not set("*?[") & set(path):
            return Source(name, [name], True)
        else:
            files = paths = sorted(filter(os.path.isfile, glob(path, recursive=True)))
            if not paths:
                raise CountfitError(f"There are no Parquet or CSV files in {quote(name)}.")
        if len({each.lower().endswith(PARQUET) for each in paths}) > 1:
            raise CountfitError(
                f"{quote(name)} holds both Parquet and other files. Choose one kind with a glob in quotes, "
                'such as "data/*.parquet".'
            )
        return Source(name, paths, False, sorted(set(files) - set(paths)))

    @property
    def is_parquet(self) -> bool:
        return self.paths[0].lower().endswith(PARQUET)

    def keys_of(self, path: str) -> dict[str, str]:
        """The cells that folders named like year=2024 give a file, apart from those that the user named."""
        named = Path(os.path.expanduser(self.name)).parts
        pairs = (part.split("=", 1) for part in Path(path).parent.parts if "=" in part and part not in named)
        return {
            unquote(key): "" if cell == "__HIVE_DEFAULT_PARTITION__" else unquote(cell) for key, cell in pairs
        }
