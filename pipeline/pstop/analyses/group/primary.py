"""Which tests a study is about, and which others get maps."""

from pstop.analyses.group.maths.design import GroupDesign, Term
from pstop.config.settings import Settings
from pstop.errors import InputError, suggest

MAX_PAIRED_GROUPS = 20  # 21 groups make 210 pairs


def mapped_contrasts(settings: Settings) -> tuple[str, ...]:
    """Those of `group.contrasts`, and any others that a primary test names."""
    named = [contrast for contrast, _ in settings.group.named_tests]
    for key, contrasts in (("contrasts", settings.group_contrasts), ("primary", named)):
        if unknown := [name for name in contrasts if name not in settings.contrasts]:
            raise InputError(
                f"group.{key} names {unknown[0]!r}, which is no first-level contrast. "
                + suggest(unknown[0], settings.contrasts)
            )
    return tuple(dict.fromkeys([*settings.group_contrasts, *named]))


def check_primary_terms(tests: list[tuple[str, str]], design: GroupDesign) -> None:
    for contrast, name in tests:
        try:
            design.term(name)
        except InputError as error:
            raise InputError(f"group.primary names '{contrast}:{name}'. {error}") from None


def is_primary(settings: Settings, contrast: str, term: Term) -> bool:
    if settings.group.primary is None:
        is_default = term.kind in ("mean", "group", "interaction")
        return is_default and contrast in settings.group_contrasts
    named = settings.group.named_tests
    return (contrast, term.name) in named or (contrast, term.label) in named


def tested_terms(settings: Settings, contrast: str, design: GroupDesign) -> list[Term]:
    """Every term, but among very many groups only the pairs that are primary."""
    has_pairs = len(design.levels) <= MAX_PAIRED_GROUPS
    return [
        term
        for term in design.terms
        if has_pairs or term.kind != "pair" or is_primary(settings, contrast, term)
    ]


def mapped_terms(settings: Settings, contrast: str, design: GroupDesign) -> list[Term]:
    terms = tested_terms(settings, contrast, design)
    return [t for t in terms if settings.group.exploratory or is_primary(settings, contrast, t)]
