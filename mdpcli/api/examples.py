"""The specs that come with the package."""

from pathlib import Path


def examples() -> dict[str, Path]:
    """The file of each bundled spec, by name."""
    package = Path(__file__).parents[1]
    # A wheel carries them inside the package; a checkout has them beside it.
    folder = package / "specs" if (package / "specs").is_dir() else package.parent / "specs"
    return dict(sorted((path.stem, path) for path in folder.glob("*.yaml")))
