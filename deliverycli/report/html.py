"""The page as one HTML file that needs no network."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from deliverycli.report.charts import draw
from deliverycli.report.page import FIRST_WORRIES, Page


def to_html(page: Page) -> str:
    folder = files("deliverycli.report")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string((folder / "page.html").read_text("utf-8")).render(
        page=page,
        first_worries=FIRST_WORRIES,
        drawings=draw(page.charts),
        style=(folder / "page.css").read_text("utf-8"),
        kind=lambda block: type(block).__name__,
    )
