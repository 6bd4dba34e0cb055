"""Awkward names, and the reading of a page."""

from html.parser import HTMLParser

import numpy as np

ODD_TRAIT, ODD_ID = "<b>x</b> $x$ {{1}}", "=1+<i>{}</i>"


def phenotypes_of(herd):
    """The herd's records, with a year, and with pure noise as the odd trait."""
    random, count = np.random.default_rng(3), len(herd.phenotypes)
    return herd.phenotypes.assign(**{ODD_TRAIT: random.normal(size=count), "year": 2021 + np.arange(count) % 4})


class Page(HTMLParser):
    """The `tags`, the table `cells` and the `text` of a report, or of its section on one trait."""

    def __init__(self, folder, trait=None):
        super().__init__()
        self.tags, self.cells, self.text = [], [], ""
        html = (folder / "report.html").read_text(encoding="utf-8")
        self.feed(html if trait is None else html.split(f'id="trait-{trait}">')[1].split("</section>")[0])
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += f" {data}"
        if self.lasttag == "td" and data.strip():
            self.cells.append(data)
