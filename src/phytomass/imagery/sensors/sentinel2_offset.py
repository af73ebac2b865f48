"""Decide, scene by scene, whether Sentinel-2's numbers hold the offset of baseline 04.00."""

from collections.abc import Sequence
from dataclasses import dataclass

from phytomass.core.errors import InputError, listing
from phytomass.imagery.sensors.context import SourceContext
from phytomass.imagery.sensors.reflectance import OffsetEvidence
from phytomass.imagery.sensors.sentinel2_metadata import OFFSET, ProductMetadata

_ADVICE = (
    "Set offset = -0.1 if the numbers hold the 1000 added from processing baseline 04.00, or "
    "offset = 0 if not, as in Earth Engine's harmonised collection. "
    "Scenes whose offset is certain keep their own."
)


@dataclass(frozen=True)
class OffsetFinding:
    """What the metadata and the pixels of one scene say. docs/imagery.md has the table."""

    name: str
    metadata: ProductMetadata
    evidence: OffsetEvidence

    @property
    def stated(self) -> float | None:
        return None if self.metadata.offset_unreliable else self.metadata.offset

    @property
    def offset(self) -> float | None:
        """The scene's own offset, or None if it is in doubt."""
        if self.stated is not None:
            return (
                None if self.evidence == ("absent" if self.stated else "present") else self.stated
            )
        if self.evidence == "present" and self.metadata.offset_unreliable:
            return OFFSET
        return 0.0 if self.evidence == "absent" else None

    def contradicts(self, offset: float) -> bool:
        return self.offset is not None and abs(self.offset - offset) > 1e-6

    @property
    def doubt(self) -> str:
        """A sentence that says why the offset is in doubt."""
        if self.evidence == "no pixels":
            return f"{self.name} has no clear pixels with which to check its offset."
        if self.stated is None:
            hint = "seems to" if self.evidence == "present" else "may"
            return (
                f"{self.name} {hint} hold Sentinel-2's baseline offset: it has almost no dark "
                "pixels, and no reliable metadata."
            )
        sign = "makes much reflectance negative" if self.stated else "leaves no dark vegetation"
        return f"The declared offset of {self.name}, {self.stated:g}, {sign}."


def choose_offsets(context: SourceContext, findings: Sequence[OffsetFinding]) -> list[float | None]:
    """Return the offset of each scene, or None for a scene that is left out.

    The study's `offset` settles the scenes in doubt. Without it, they are left out of a catalogue
    search, whose scenes the user did not choose, and are refused if they are files. If `offset`
    fits none of the files, it can only be meant as an override, so it applies to all of them.
    """
    doubtful = [finding for finding in findings if finding.offset is None]
    if (given := context.settings.offset) is not None:
        if not context.settings.catalogue and all(f.contradicts(given) for f in findings):
            _check_not_negative(findings, given)
            context.warn(
                f"offset = {given:g} overrides the offset that the files show, "
                f"{findings[0].offset:g}. Remove the key unless you are sure."
            )
            return [given] * len(findings)
        return [_with_given(context, finding, given, doubtful) for finding in findings]
    visible = [finding for finding in doubtful if finding.evidence != "no pixels"]
    if len(doubtful) == len(findings) or (visible and not context.settings.catalogue):
        first, *rest = sorted(visible or doubtful, key=lambda one: one.stated is not None)
        others = f" Also in doubt: {listing(other.name for other in rest)}." if rest else ""
        raise InputError(f"{first.doubt}{others} {_ADVICE}")
    for finding in doubtful:
        if finding in visible:
            context.warn(f"a scene is left out. {finding.doubt} {_ADVICE}")
        else:
            context.decide(f"a scene is left out. {finding.doubt}")
    return [finding.offset for finding in findings]


def _check_not_negative(findings: Sequence[OffsetFinding], given: float) -> None:
    """Raise InputError if the offset would be subtracted from scenes that have dark pixels."""
    dark = [finding.name for finding in findings if finding.evidence == "absent"]
    if dark and given <= OFFSET:
        raise InputError(
            f"offset = {given:g} makes the reflectance of vegetation or water negative in "
            f"{listing(dark)}. These numbers hold no offset, so remove the key."
        )


def _with_given(
    context: SourceContext, finding: OffsetFinding, given: float, doubtful: Sequence[OffsetFinding]
) -> float | None:
    if not {given, round(finding.stated or 0, 6)} <= {0, OFFSET}:  # it is not about the baseline
        return given
    # Dark pixels prove that the offset is absent, whatever the metadata or the study says.
    own = 0.0 if finding.evidence == "absent" else finding.offset
    if own is None and any(o.stated is None and o.evidence != "no pixels" for o in doubtful):
        own = finding.stated  # the key is meant for the scenes that have no metadata
    if own is not None and (doubtful or finding.evidence in ("absent", "present")):
        if own != given:
            tell = context.decide if doubtful else context.warn
            tell(f"{finding.name} keeps its own offset, {own:g}, in place of offset = {given:g}.")
        return own
    if finding.evidence == "present" and not given:
        context.warn(f"offset = 0 leaves no dark vegetation in {finding.name}. {_ADVICE}")
    return given
