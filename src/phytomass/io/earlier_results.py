"""Decide what happens to the files that a results folder already holds."""

from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from posixpath import basename, dirname, join

from phytomass.io import outputs
from phytomass.io.outputs import (
    MODEL_FILE,
    OUTPUTS,
    RECORDS,
    Stage,
    last_stage,
    output_of,
    output_path,
)
from phytomass.io.provenance import Provenance, file_hash, files_under

# A GIS stores statistics and overviews in these. They would be taken for those of a new raster.
GIS_CACHES = (".aux.xml", ".ovr")
# Users give these names to their own files too.
_COMMON_NAMES = {
    output.name for output in (outputs.PLOTS, outputs.FEATURES, outputs.CLASSES, outputs.FIGURES)
} | set(outputs.TREE_TABLES)


class EarlierResults:
    """A folder's files, compared with the `new` ones that will be listed in `record`.

    All names are paths relative to the folder.
    """

    def __init__(self, folder: Path, record: str, new: Provenance) -> None:
        self.folder, self.record, self.new = folder, record, new
        self._hash = cache(lambda name: file_hash(folder / name))
        records = {name: Provenance.read(folder / name) for name in RECORDS}
        self._records = {name: found for name, found in records.items() if found}
        # The record is in another place if the study has become confidential, or no longer is.
        self._earlier_record = next(
            (n for n in self._records if basename(n) == basename(record)), record
        )
        last = self._records.get(self._earlier_record)
        self._same_study = last if last and last.is_of_study(new.study) else Provenance({})
        self._rewritten = set(map(output_path, new.files))
        present = files_under(folder, self._candidate_paths())
        self._present = present - self._gis_caches(present)

    def longer_run(self) -> Provenance | None:
        """Return the study's provenance, if the same inputs have been taken to a later stage."""
        own = self._same_study
        if self.new.inputs_key not in (own.inputs_key, own.plots_key):
            return None
        written = {*own.files, *self._predicted()} & self._present
        return own if last_stage(written) > last_stage(self.new.files) else None

    def intact_outputs(self) -> set[str]:
        """List the study's earlier outputs of which no file is missing or changed."""
        # `predict` writes the shared files again, so that they describe its map.
        shared = {name: hashed for name, hashed in self._predicted().items() if _is_shared(name)}
        files = {**self._same_study.files, **shared}
        changed = (name for name, hashed in files.items() if hashed != self._hash(name))
        return set(map(output_path, files)) - set(map(output_path, changed))

    def still_valid(self) -> dict[str, str | None]:
        """Return the study's earlier files that the same inputs gave, and are not written again."""
        if self._same_study.inputs_key != self.new.inputs_key:
            return {}
        return {
            name: hashed
            for name, hashed in self._same_study.files.items()
            if name in self._present
            and output_path(name) not in self._rewritten
            and self.record_of(name) in (self._earlier_record, None)
        }

    def files_to_remove(self, inputs: Collection[str]) -> tuple[list[str], list[str]]:
        """Return the files to delete and the files to move aside. An input always stays."""
        read = {Path(file).resolve() for file in inputs}
        valid = set(map(output_path, self.still_valid()))  # a user's files inside them stay too
        names = {name for name in self._present if output_path(name) not in valid}
        names -= self._kept_from_other_command()
        names = {name for name in names if (self.folder / name).resolve() not in read}
        aside = {name for name in names if not self._is_replaced(name)}
        if all(self.new.files.get(name, "") == self._hash(name) for name in aside):
            aside = set()  # they are all written again, byte for byte
        aside |= self._gis_caches(aside)
        deleted = names | self._gis_caches({*names, *self.new.files})
        return sorted(deleted - aside), sorted(aside)

    def record_of(self, name: str) -> str | None:
        """Return the record that lists a file with its present content, if one does."""
        in_order = sorted(self._records.items(), key=lambda item: item[0] != self._earlier_record)
        listing = ((record, found.files[name]) for record, found in in_order if name in found.files)
        return next((record for record, hashed in listing if hashed == self._hash(name)), None)

    def _candidate_paths(self) -> set[str]:
        """List the files and folders that are in the way, or that could be earlier results."""
        listed = {output_path(name) for found in self._records.values() for name in found.files}
        unknown_results = files_under(self.folder, RECORDS) - self._records.keys() - listed
        names = {*OUTPUTS, *_COMMON_NAMES} if unknown_results else OUTPUTS.keys() - _COMMON_NAMES
        names |= set(map(basename, RECORDS))  # `predict` may have written into a subfolder
        folders = {"", *map(dirname, self._rewritten)}
        notice = join(outputs.PRIVATE_FOLDER, outputs.NOTICE)
        shared = set()
        if notice in self.new.files or (self.folder / notice).exists():
            folders.add(outputs.PRIVATE_FOLDER)
            shared = {outputs.SHARED_FOLDER}  # it may hold nothing but the present results
        named = {join(folder, name) for folder in folders for name in names}
        models = {name for name in named if basename(name) == outputs.MODEL.name}
        named -= {name for name in models if not (self.folder / name / MODEL_FILE).exists()}
        return {*RECORDS, *self._rewritten, *listed, *named, *shared}

    def _is_own(self, name: str) -> bool:
        return name in self._same_study.files and self.record_of(name) == self._earlier_record

    def _predicted(self) -> Mapping[str, str | None]:
        """Return the files that `predict` has made here with the study's model."""
        models = set(filter(None, self._same_study.files.values()))
        applied = (found for found in self._records.values() if found.applied_model in models)
        return next((found.files for found in applied), {})

    def _is_replaced(self, name: str) -> bool:
        """Tell whether the study wrote a file, nobody changed it, and this command redoes it."""
        if name == self._earlier_record:
            return bool(self._same_study.files)
        output = output_of(name)
        stage = output.stage if output else last_stage(self._same_study.files)
        redone = stage <= last_stage(self.new.files) and output != outputs.FEATURE_RASTER
        rewritten = output_path(name) in {*self._rewritten, self.record}
        return (redone or rewritten) and self._is_own(name)

    def _kept_from_other_command(self) -> set[str]:
        """Return the files that stay because a prediction may lie beside its own model."""
        untouched = {name for name in self._present if output_path(name) not in self._rewritten}
        untouched -= {self.record, self._earlier_record}
        kept = self._fit_of_applied_model if self.new.applied_model else self._predictions_of_model
        return kept(untouched)

    def _fit_of_applied_model(self, untouched: set[str]) -> set[str]:
        if self.new.applied_model not in map(self._hash, filter(_is_model, untouched)):
            return set()
        predicted = self._records.get(self._earlier_record, self._same_study).files
        return {
            name
            for name in untouched
            if name not in predicted
            and not self._shows_other_map(name)
            and not self._is_stray(name)
        }

    def _predictions_of_model(self, untouched: set[str]) -> set[str]:
        files = {**self.still_valid(), **self.new.files}
        models = [hashed for name, hashed in files.items() if _is_model(name)]
        return {
            name
            for record, found in self._records.items()
            if found.applied_model in models and untouched.issuperset(found.files)
            for name in (record, *found.files)
        }

    def _shows_other_map(self, name: str) -> bool:
        """Tell whether a file is part of an earlier map or its report, beside a new map."""
        maps = {dirname(new) for new in self.new.files if last_stage([new]) == Stage.MAP}
        # The shared files were made for one map and one distance, even if none is shared now.
        if dirname(name) == outputs.SHARED_FOLDER and outputs.PRIVATE_FOLDER in maps:
            return True
        if dirname(output_path(name)) not in maps:
            return False
        if output_of(name) in (outputs.REPORT, outputs.FIGURES):
            records = (found.files for found in self._records.values() if name in found.files)
            return any(last_stage(files) == Stage.MAP for files in records)
        return last_stage([name]) == Stage.MAP

    def _is_stray(self, name: str) -> bool:
        """Tell whether a file is in the shared folder, although no command wrote it like that."""
        return _is_shared(name) and not self.record_of(name)

    def _gis_caches(self, names: Collection[str]) -> set[str]:
        caches = (name + end for name in names for end in GIS_CACHES)
        return files_under(self.folder, caches)


def _is_shared(name: str) -> bool:
    return name.startswith(f"{outputs.SHARED_FOLDER}/")


def _is_model(name: str) -> bool:
    return name.split("/")[-2:] == [outputs.MODEL.name, MODEL_FILE]
