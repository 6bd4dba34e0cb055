from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from elpgv_dist.errors import InputError
from elpgv_dist.report import charts
from elpgv_dist.report.charts import lay_out
from elpgv_dist.report.svg import Canvas, Scale
from tests.report.pages import ODD_TRAIT


def texts(plot):
    return [each.text for each in ElementTree.fromstring(plot.svg).findall(".//{*}text")]


def test_python_gives_the_plots_of_the_page(fit, cv):
    for (result, folder), more in ((fit, [fit[0].plot_effects]), (cv, [])):
        page = (folder / "report.html").read_text(encoding="utf-8")
        for draw in (result.plot_accuracy, result.plot_weights, result.plot_predictions, *more):
            svg = draw(ODD_TRAIT)._repr_svg_()
            assert svg in page
            assert ElementTree.fromstring(svg).findtext("{*}title").startswith(ODD_TRAIT)


def test_the_accuracy_plot_shows_the_means_of_the_splits(cv):
    shown = texts(cv[0].plot_accuracy("milk"))
    means = cv[0].metrics.query("trait == 'milk' and method != 'gebv'").groupby("method")["r"].mean()
    assert [shown[shown.index(method) + 1] for method in means.index] == [f"{r:.3f}" for r in means]


def test_a_plot_is_saved_as_svg_and_replaces_nothing_unasked(fit, tmp_path):
    plot = fit[0].plot_weights("milk")
    plot.save(tmp_path / "weights.svg")
    assert (tmp_path / "weights.svg").read_text(encoding="utf-8") == plot.svg
    for name, message in (("weights.svg", "exists"), ("weights.png", "ends in .svg")):
        with pytest.raises(InputError, match=message):
            plot.save(tmp_path / name)


def test_what_cannot_be_drawn_is_explained(fit, cv):
    with pytest.raises(InputError, match="milk, fat"):
        fit[0].plot_weights()
    with pytest.raises(InputError, match="those of a fit"):
        cv[0].plot_effects("milk")


def test_chromosomes_lie_end_to_end_whatever_the_order_of_the_markers():
    genome = lay_out(pd.DataFrame({"contig": ["1", "X", "1", "X"], "position": [300, 50, 100, 100]}))
    assert genome.places.tolist() == [0.75, 0.875, 0.25, 1]
    assert genome.names == {0.375: "1", 0.875: "X"}


def test_markers_without_positions_come_last_or_keep_their_order():
    some = lay_out(pd.DataFrame({"contig": ["", "1", "1"], "position": [0, 10, 20]}))
    assert some.places[0] == some.places.max()
    assert list(some.names.values()) == ["1", "unplaced"]
    none = lay_out(pd.DataFrame({"contig": "", "position": np.zeros(4, int)}))
    assert none.places.tolist() == [0.125, 0.375, 0.625, 0.875]
    assert "order" in none.label


def test_a_biobank_gives_small_plots_that_keep_the_peak():
    count = 500_000
    points = np.random.default_rng(1).normal(size=(count, 2))
    assert len(charts.scatter(points, points[:0], ("x", "y"), diagonal=True).plot("").svg) < 100_000
    effects = np.where(np.arange(count) == 123_457, 100, points[:, 0])
    plot = charts.spikes(np.linspace(0, 1, count), effects, np.zeros(count, int), {}, ("x", "y"), 880).plot("")
    assert len(plot.svg) < 100_000
    top = Scale.around([effects.min(), 100], 214, 28)(100)
    assert f" {top:.1f}M" in plot.svg


@pytest.mark.parametrize("values", [[0, 0], [7, 7], [np.nan], [-3e-9, 2e-9], [1e9, 3e9], [20.001, 20.002]])
def test_any_range_has_distinct_ticks(values):
    labels = [label for _, label in Scale.around(values, 0, 300).ticks()]
    assert len(set(labels)) == len(labels) >= 2


def test_control_characters_leave_a_plot_readable():
    canvas = Canvas(10, 10)
    canvas.text(0, 0, "a\x01<b>")
    assert texts(canvas.plot("")) == ["a\ufffd<b>"]
