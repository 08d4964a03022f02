"""What import-linter cannot say about the layout."""

from collections import Counter

from support.commands import ROOT

MOST_FILES = 20


def test_no_folder_holds_too_many_files():
    patterns = "hyperswath/**/*.py", "*/hyperswath_*/**/*.py", "tests/**/*.py"
    counts = Counter(file.parent for pattern in patterns for file in ROOT.glob(pattern))
    assert len(counts) > 30
    assert not [folder for folder, count in counts.items() if count > MOST_FILES]
