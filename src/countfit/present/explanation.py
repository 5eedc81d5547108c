"""A whole model in sentences: its effects, its curves and how its groups vary."""

from countfit.inference.analysis import Analysis, remembered
from countfit.inference.comparisons import effects
from countfit.inference.shapes import shapes_of
from countfit.inference.variation import components
from countfit.present.groups import variation_sentence
from countfit.present.labels import labels_of
from countfit.present.sentences import Writer
from countfit.present.smooths import ratio_sentences, shape_sentence

NOTHING_TO_SAY = "No effect here can be put in one sentence. See contrast() and the effects plot."


@remembered
def explain(analysis: Analysis, level: float) -> list[str]:
    writer = Writer(analysis, labels_of(analysis), level)
    lines = [writer.sentence(effect) for effect in effects(analysis, level)]
    for shape in shapes_of(analysis):
        lines.append(" ".join([shape_sentence(writer, shape), *ratio_sentences(writer, shape)]))
    lines += [variation_sentence(writer, component) for component in components(analysis.fitted)]
    return [line for line in lines if line] or [NOTHING_TO_SAY]


def shape_sentences(analysis: Analysis) -> list[str]:
    """For the printout, whose table has the tests and ratios."""
    writer = Writer(analysis, labels_of(analysis), 0.95)
    return [shape_sentence(writer, shape, with_test=False) for shape in shapes_of(analysis)]
