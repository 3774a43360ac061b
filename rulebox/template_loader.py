"""Where the templates are: inside the package once it is installed, and beside it in a checkout."""

from pathlib import Path

from jinja2 import FileSystemLoader

_PACKAGE = Path(__file__).resolve().parent

TEMPLATES = FileSystemLoader([_PACKAGE / "templates", _PACKAGE.parent / "templates"])
