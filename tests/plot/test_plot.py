import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import counting, quadruplets
from matplotlib.colors import to_rgba
from PIL import Image

import physnb
from physnb.plot.style import save


@pytest.fixture
def scores():
    acts = quadruplets(np.random.default_rng(0), signal=(0, 0, 4), levels=2)
    return physnb.probe_grid(acts.assign_coords(category=("clip", [r"cost in $\x$"] * 120)), seeds=3)


def test_the_heatmap_shows_the_means_stars_the_best_block_and_leaves_the_style_alone(scores):
    style = dict(plt.rcParams)
    figure = physnb.plot.heatmap(scores, {"control": scores[scores.block == 0]})
    figure.savefig(io.BytesIO())
    ax = figure.axes[0]
    means = scores.groupby(["t", "block"]).accuracy.mean()
    assert [text.get_text() for text in ax.texts] == [f"{100 * mean:.0f}" for mean in [*means, means[0.5, 0]]]
    assert [round(line.get_xdata()[0]) for line in ax.lines] == [2, 2]
    assert ax.get_yticklabels()[1].get_text() == "t 0.80, \N{GREEK SMALL LETTER SIGMA} 0.20"
    assert dict(plt.rcParams) == style


def test_a_summary_is_not_taken_for_scores(scores):
    for function in (physnb.plot.heatmap, physnb.summarize):
        with pytest.raises(TypeError, match="probe_grid"):
            function(physnb.summarize(scores))


def test_bars_rise_from_chance_to_the_headline(scores):
    (bar,) = physnb.plot.bars({"ours": scores}).axes[0].patches
    assert bar.get_y() + bar.get_height() == pytest.approx(physnb.summarize(scores).accuracy[0])


def test_the_legend_of_few_categories_fits_and_dots_have_their_bars_colours(scores):
    names = ["trained", "random weights", "VAE latents", "first minus last", "order-free", "largest jump"]
    figure = physnb.plot.bars(dict.fromkeys(names, scores))
    figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().width < figure.bbox.width
    dots = [to_rgba(line.get_color()) for line in figure.axes[0].lines if line.get_marker() == "o"]
    assert dots == [bar.get_facecolor() for bar in figure.axes[0].patches]


def test_a_long_title_stays_inside_a_narrow_figure(scores):
    figure = physnb.plot.bars({"ours": scores}, title="a backbone with a long name, " * 6)
    figure.draw_without_rendering()
    (title,) = (text.get_window_extent() for text in figure.texts)
    assert title.x0 >= 0 and title.x1 <= figure.bbox.width
    assert title.y0 >= figure.axes[0].bbox.y1


def test_an_animation_holds_every_frame():
    image = Image.open(io.BytesIO(physnb.plot.play(np.stack([50 * counting(5)] * 2), ["<b>", "b"]).png))
    assert image.n_frames == 5


def test_a_saved_figure_is_a_pdf_and_a_png_that_a_rerun_leaves_alone(scores, tmp_path):
    for name in ("first", "again"):
        save(figure := physnb.plot.heatmap(scores), tmp_path / name)
    for suffix in ("pdf", "png"):
        assert (tmp_path / f"first.{suffix}").read_bytes() == (tmp_path / f"again.{suffix}").read_bytes()
    figure.savefig(exact := io.BytesIO())
    saved, exact = (np.array(Image.open(file).convert("RGB"), int) for file in (tmp_path / "first.png", exact))
    assert np.abs(saved - exact).max() <= 20


def test_an_overlays_star_is_on_the_peak(tiny, clips):
    maps = physnb.token_maps(tiny, clips[:1], block=0, steps=2)
    maps.attention[0, 1, 0, 1] = 5
    (star,) = physnb.plot.overlay(tiny.read(clips[:1]), maps, ["a clip"]).axes[1].lines
    assert star.get_xydata().tolist() == [[1.75, 0.25]]
