import re

import pytest

from tests.docs.pages import PAGES, refreshed


def steady(text):
    """Bounds at the level of rounding differ between processors and libraries."""
    return re.sub(r"error at most \de-1[1-9]", "error at most rounding", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_the_page_says(page):
    assert steady(page.read_text(encoding="utf-8")) == steady(refreshed(page)), "to update: python -m tests.docs.pages"
