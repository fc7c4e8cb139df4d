"""What a map's values are, so that a viewer can turn them into p-values or colour them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Intent:
    """A NIfTI intent as nibabel names it, with its degrees of freedom."""

    code: str
    parameters: tuple[float, ...] = ()
    name: str = ""


NONE = Intent("none")
LABELS = Intent("label")
Z = Intent("z score")
BY_STAT = {
    "effect": Intent("estimate"),
    "variance": Intent("estimate", name="variance"),
    "z": Z,
}
