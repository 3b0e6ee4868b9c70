import pytest

from tests.docs.pages import PAGES, refreshed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_the_page_says(page):
    assert page.read_text(encoding="utf-8") == refreshed(page), "to update: python -m tests.docs.pages"
