"""What a reader sees and does on a page."""

from playwright.sync_api import expect

WIDTHS = (400, 800, 1280)


def row(page, name):
    return page.locator(".row").get_by_text(name, exact=True)


def names(page):
    return page.locator(".row button").all_text_contents()


def pasted(page):
    """What a Copy button that was just pressed has put on the clipboard."""
    expect(page.locator(".detail [role=status]")).to_have_text("Copied")
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.locator("body > textarea").last.press("ControlOrMeta+v")
    return page.locator("body > textarea").last.input_value()


def assert_nothing_is_cut_off(page):
    """Only a table of figures may be wider than the window, within its own scroll bar."""
    outside = page.evaluate(
        """[...document.querySelectorAll('main *:not(.scroll *, option, optgroup, wbr)')]
            .filter(node => node.getBoundingClientRect().right > innerWidth + 0.5
                || (node.matches('td, pre') && node.scrollWidth > node.clientWidth + 1))
            .map(node => node.outerHTML.slice(0, 80))"""
    )
    assert not outside
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    cause = page.locator(".row.open td").last
    assert cause.get_attribute("data-title") == "Cause"
    assert cause.bounding_box()["width"] > 150
