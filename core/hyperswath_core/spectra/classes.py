"""Giving spectra their classes: grouping the measurements of a material, and choosing by name."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from hyperswath_core.errors import InputError
from hyperswath_core.spectra.spectrum import Spectrum

MOST_LISTED = 8
# The number of a measurement, at the end of a name. One of four digits that does not start with 0
# is part of the name, as in `RAL 3020`.
COUNTER = re.compile(
    r"(?<![\d\s_.#(-])[\s_.#-]*\(?(0\d+|\d{1,3})\)?$|(?<=\d)[\s_#-]+(0\d+|\d{1,3})$"
)


def group_measurements(spectra: Sequence[Spectrum]) -> list[Spectrum]:
    """Give one label to the entries whose names differ only in a final number or in letter case."""
    materials = [COUNTER.sub("", spectrum.name) or spectrum.name for spectrum in spectra]
    groups = defaultdict(list)
    for k, material in enumerate(materials):
        groups[_plain(material)].append(k)
    labels: dict[int, str] = {}
    for members in groups.values():
        name = spectra[members[0]].name
        # A name with no fellows keeps its number, as `F16` must, unless an instrument added it.
        is_alone = len({_plain(spectra[k].name) for k in members}) == 1
        keeps_number = is_alone and not re.search(r"(?<!\d)0\d{2,}$", name)
        labels |= dict.fromkeys(members, name if keeps_number else materials[members[0]])
    return [replace(spectrum, label=labels[k]) for k, spectrum in enumerate(spectra)]


def choose_classes(spectra: Sequence[Spectrum], classes: Sequence[str]) -> list[Spectrum]:
    """Return the entries that each of `classes` names, labelled with it and in its order."""
    chosen: dict[int, Spectrum] = {}
    for wanted in classes:
        label, members = _find_class(spectra, wanted.strip())
        for k in members:
            if k in chosen and _plain(chosen[k].label) != _plain(label):
                raise InputError(
                    f"The entry {spectra[k].name!r} matches both --class {chosen[k].label!r} and "
                    f"--class {label!r}. Give fuller names."
                )
            chosen.setdefault(k, replace(spectra[k], label=label))
    return list(chosen.values())


def list_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(map(repr, names[:MOST_LISTED])) + more


def _find_class(spectra: Sequence[Spectrum], wanted: str) -> tuple[str, list[int]]:
    """Match a whole class, or else an entry's whole name, or else some words of the names."""
    plain = _plain(wanted)
    labels, names = [x.label for x in spectra], [x.name for x in spectra]
    for candidates in (labels, names):
        if members := [k for k, text in enumerate(candidates) if _plain(text) == plain]:
            return candidates[members[0]], members
    if members := [k for k, name in enumerate(names) if f" {plain} " in f" {_plain(name)} "]:
        return wanted, members

    known = {_plain(label): label for label in labels}
    words = sorted({word for text in known for word in text.split()})
    near_words = difflib.get_close_matches(plain, words, cutoff=0.75)
    near = difflib.get_close_matches(plain, known)
    near += [text for text in known if plain in text or set(near_words) & set(text.split())]
    listed = list_names([known[text] for text in dict.fromkeys(near or known)])
    raise InputError(
        f"No spectrum is named {wanted!r}. {'The nearest' if near else 'The'} classes are "
        f"{listed}. `hyperswath info FILE` lists every entry."
    )


def _plain(name: str) -> str:
    """Return a name's words and numbers in lower case, with single spaces between them."""
    text = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(re.findall(r"\d+|[^\W\d_]+|\+", text)) or text
