"""Fill the report's templates, so that whatever users wrote stays text."""

from functools import cache

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from rulebox.rules.wording import printable
from rulebox.template_loader import TEMPLATES


def render(template: str, **view: object) -> str:
    return _environment().get_template(f"report/{template}").render(view)


def as_written(text: str) -> Markup:
    """The owner's own prose, in which no-break spaces and joiners are meant and not spelt out."""
    return escape(text.encode(errors="replace").decode())


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=TEMPLATES,
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["verbatim"] = _verbatim
    return environment


def _visible(value: object) -> object:
    """Spell out control characters, with which a name could hide or reorder the text around it."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _verbatim(code: str) -> Markup:
    # A browser would turn a bare carriage return into a line feed, and so change the copied code.
    return escape(code).replace("\r", Markup("&#13;"))
