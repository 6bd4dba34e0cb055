"""The answer in plain words: how accurate, which methods count, whether the ensemble is better, what to distrust."""

from __future__ import annotations

from collections.abc import Iterable
from statistics import median

import numpy as np

from elpgv_dist.report.views import COHORTS, RunView, TraitView

SIGNIFICANT = 0.05
BETTER, WORSE, UNCLEAR, UNTESTED = "better", "worse", "no clear difference", "not tested"
_MAIN_WEIGHT = 0.1
_FEW_SAMPLES = 100
_NAMES = {"ensemble": "The ensemble", "gebv": "The breeding value, gebv,"}
_BASELINES = {"group_mean": "the training mean of each level", "own_mean": "a tested sample's own earlier mean"}


def headline(trait: TraitView) -> str:
    """One sentence."""
    if trait.no_signal:
        return f"These {'breeding values' if trait.lead == 'gebv' else 'predictions'} can't be told from chance."
    if not trait.scores:
        return "The model is trained, but its accuracy was not measured."
    score, subject = trait.scores[trait.lead], "The breeding values" if trait.lead == "gebv" else "Predictions"
    about, who = "about " if trait.run.is_fit else "", COHORTS.get(trait.cohort or "", "held-out samples")
    within = "" if np.isnan(score.within) else f", and {score.within:z.2f} {trait.run.within}"
    return f"{subject} correlate {about}{score.r:z.2f} with the phenotypes of {who}{within}."


def answers(trait: TraitView) -> dict[str, str]:
    """The questions of someone who selects, and their answers."""
    found = {"What is the model?": _model(trait), "How accurate is it?": _accuracy(trait) + _heritability(trait)}
    return found | ({"What was flagged?": _flagged(trait)} if len(trait.run.flagged.columns) else {})


def answers_on_methods(trait: TraitView) -> dict[str, str]:
    """The questions of someone who compares methods."""
    found = {"Which methods count?": _members(trait)}
    return found | ({"Is the ensemble better?": _advantage(trait)} if len(trait.run.methods) > 1 else {})


def standing(trait: TraitView) -> str:
    """How the ensemble compares with its members by the corrected tests. To be better it must beat every one."""
    if len(trait.run.methods) == 1 or not trait.scores or np.isnan(trait.scores[trait.best_method].p):
        return UNTESTED
    if _clearly(trait, +1):
        return WORSE
    return BETTER if len(_clearly(trait, -1)) == len(trait.run.methods) else UNCLEAR


def doubts(trait: TraitView) -> list[str]:
    """What to distrust, worst first."""
    result, found = trait.result, []
    if trait.no_signal:
        found.append("Don't select or rank on these predictions. More samples, or better records, may reveal a signal.")
    elif result.splits_without_signal:
        found.append(f"In {result.splits_without_signal} of {result.splits} splits no method beat chance in training.")
    if not trait.scores and result.h2_se is not None and (result.h2 or 0) < 2 * result.h2_se:
        found.append("The heritability is within two standard errors of zero, so there may be nothing to predict.")
    if unstable := [name for name, share in trait.stability.items() if share < 1]:
        found.append(f"{listed(unstable)} ended before the estimates were stable; see Convergence.")
    if result.training_samples < _FEW_SAMPLES:
        found.append(f"Only {result.training_samples:.0f} samples were trained on, so every figure is rough.")
    return found + trait.family_doubts() + _doubts_of_accuracy(trait)


def overall(run: RunView) -> tuple[str, list[str]]:
    """A headline and remarks for a run of several traits."""
    count, measured = len(run.traits), [trait.scores[trait.lead].r for trait in run.traits if trait.scores]
    if not measured:
        return f"Models for {count:,} traits are trained, but their accuracy was not measured.", [
            "Run elpgv cv to measure it."
        ]
    subject = "the breeding values' " if run.traits[0].lead == "gebv" else "the "
    remarks = [f"Accuracy is {subject}correlation with held-out phenotypes. Its median is {median(measured):z.2f}."]
    if chance := sum(trait.no_signal for trait in run.traits):
        remarks.append(f"For {chance:,} of them the predictions can't be told from chance: don't select on those.")
    standings = [standing(trait) for trait in run.traits]
    if run.is_fit:
        remarks.append("These figures are slightly optimistic, as the weights were fitted to the same samples.")
    elif set(standings) != {UNTESTED}:
        better, worse = (standings.count(each) or "none" for each in (BETTER, WORSE))
        remarks.append(
            f"The ensemble is clearly better than every method for {better} of them, and clearly worse than some "
            f"method for {worse} (corrected p below {SIGNIFICANT}, not adjusted for the number of traits)."
        )
    return f"Accuracy ranges from {min(measured):z.2f} to {max(measured):z.2f} over {count:,} traits.", remarks


def listed(names: Iterable[str]) -> str:
    """Names as in a sentence.

    >>> listed(["a"]), listed(["a", "b", "c"])
    ('a', 'a, b and c')
    """
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def p_value(p: float) -> str:
    """A p to two digits, or three where two would round it onto the threshold."""
    return "< 0.001" if p < 0.001 else f"{p:.{3 if round(p, 3) == SIGNIFICANT else 2}g}"


def _model(trait: TraitView) -> str:
    record, result = trait.run.record, trait.result
    model, components = record["phenotypes"].get("model", {}), record["options"].get("pcs")
    fixed = [*model.get("factors", ()), *model.get("covariates", ())]
    fixed = fixed[:6] + [f"{len(fixed) - 6:,} more"] * (len(fixed) > 6)
    fixed += [f"{components} principal components"] if components else []
    parts = [f"fixed effects of {listed(fixed)}"] if fixed else ["a mean"] if model else []
    parts += [f"random effects of {listed(model['random'])}"] if model.get("random") else []
    parts += ["an effect of the sample that its records share"] * ("sample" in result.variances)
    weighted = f", weighted by {model['weights'][0]}," if model.get("weights") else ""
    return (
        f"Each of {result.records:,} records of {result.genotyped_samples:,} genotyped samples{weighted} is the sum "
        f"of a genetic value from {record['markers']:,} markers; {''.join(f'{part}; ' for part in parts)}and noise."
    )


def _flagged(trait: TraitView) -> str:
    if trait.flagged.empty:
        return "Nothing."
    counts = trait.flagged.value_counts(["kind", "action"], sort=False)
    found = (f"{kind} ({count:,}, {action})" for (kind, action), count in counts.items())
    return f"{listed(found).capitalize()}. They are all in flagged.csv."


def _accuracy(trait: TraitView) -> str:
    run = trait.run
    if not trait.scores:
        return "This fit held no samples out. Run elpgv cv with the same options to find out."
    score, who = trait.scores[trait.lead], _NAMES.get(trait.lead, trait.lead)
    error = "" if np.isnan(score.se) else f" (standard error {score.se:.2f})"
    if run.is_fit:
        where = f"the inner folds of {trait.tested:,} training samples"
    elif trait.result.splits == 1:
        where = f"one test of {trait.tested:,} {COHORTS.get(trait.cohort or '', 'samples')}"
    else:
        where = f"{trait.result.splits:,} splits, each trained on about {trait.result.training_samples:,.0f} samples"
    text = f"{who} reaches r = {score.r:z.2f}{error} in {where}."
    for cohort, scores in list(trait.cohorts.items())[1:]:
        text += f" For {COHORTS[cohort or '']}, which are usually easier, it is {scores[run.lead].r:z.2f}."
    who = f" in {COHORTS[trait.cohort]}" if trait.cohort else ""
    for other in {"ensemble", "gebv"}.intersection(trait.scores) - {trait.lead}:
        text += f" {_NAMES[other]} reaches {trait.scores[other].r:z.2f}{who}."
    for cohort, scores in trait.cohorts.items():
        for name in sorted(scores.keys() & (_BASELINES if cohort == trait.cohort else ["own_mean"])):
            text += f" With no markers, {_BASELINES[name]} gives {scores[name].r:z.2f}."
    return text + trait.discrimination()


def _heritability(trait: TraitView) -> str:
    result = trait.result
    if result.h2 is None:
        return ""
    error = "" if result.h2_se is None else f" (standard error {result.h2_se:.2f})"
    share = f", as a share of {result.h2_of.partition(':')[0]}" if result.h2_of else ""
    return f" The markers' heritability is {result.h2:.2f}{error}{share}{trait.heritability_remark()}"


def _members(trait: TraitView) -> str:
    weights, rule = trait.result.weights, trait.run.record["ensemble_rule"]
    if len(weights) == 1:
        return f"Only {trait.run.lead} was asked for, so there is no ensemble."
    if rule == "mean":
        return f"{listed(weights)} count equally, as the mean rule asks."
    if not trait.result.signal:
        return "No method beat chance, so they were given equal weights."
    ranked = sorted(weights, key=weights.__getitem__, reverse=True)
    main = [name for name in ranked if weights[name] >= _MAIN_WEIGHT] or ranked
    mostly = "mostly " if sum(weights[name] for name in main) < 0.99 else ""
    text = f"The weight goes {mostly}to {listed(f'{name} ({weights[name]:.0%})' for name in main)}."
    if rule == "reference":
        return (
            f"{text} The reference rule follows the method that best fits the training data, which may be overfitted."
        )
    return f"{text} Methods that predict alike can trade weight, so a small weight doesn't mean a poor method."


def _advantage(trait: TraitView) -> str:
    if not trait.scores:
        return "A fit can't tell: run elpgv cv to test it on held-out samples."
    best, verdict = trait.best_method, standing(trait)
    ours, theirs = trait.scores["ensemble"], trait.scores[best]
    figures = f"The ensemble has r = {ours.r:z.3f}, and the best single method, {best}, has {theirs.r:z.3f}"
    if trait.run.is_fit:
        return (
            f"A fit can't tell. {figures}, but the weights were fitted to these samples. Run elpgv cv for a fair test."
        )
    if verdict == UNTESTED:
        return f"One split can't tell. {figures}."
    figures += f" (corrected p {'' if theirs.p < 0.001 else '= '}{p_value(theirs.p)})."
    if verdict == WORSE:
        return f"No: {listed(_clearly(trait, +1))} did clearly better. {figures}"
    if verdict == BETTER:
        return f"Yes, clearly better than every method. {figures}"
    beaten = _clearly(trait, -1)
    rest = f" The ensemble is clearly ahead only of {listed(beaten)}." if beaten else " The difference could be chance."
    return f"Not clearly. {figures}{rest}"


def _clearly(trait: TraitView, sign: int) -> list[str]:
    """The methods that are significantly above (+1) or below (-1) the ensemble."""
    scores, ensemble = trait.scores, trait.scores["ensemble"].r
    return [
        name for name in trait.run.methods if scores[name].p < SIGNIFICANT and sign * (scores[name].r - ensemble) > 0
    ]


def _doubts_of_accuracy(trait: TraitView) -> list[str]:
    if not trait.scores or trait.no_signal:
        return []
    options, found = trait.run.record["options"], []
    if (score := trait.scores[trait.lead]).within < score.r / 2:
        found.append(
            f"Most of the accuracy lies between populations or families: it is {score.within:z.2f} {trait.run.within}. "
            "If they differ for reasons that are not genetic, give --pcs, or a --factor."
        )
    if trait.run.is_fit and len(trait.run.methods) > 1:
        found.append("The accuracy is slightly optimistic: the weights were fitted to the same samples.")
    if trait.cohort == "already_tested":
        which = "Every tested sample has training records too"
        if trait.few_new:
            which = f"Only {trait.few_new} of the tested samples had no training records, too few to judge by"
        found.append(f"{which}. New samples will probably be predicted less well.")
    elif not any(options.get(name) for name in ("group", "relatives", "test_on", "forward", "splits")):
        found.append(
            "Samples were held out at random, so any relatives stayed in training. Expect less in other families or "
            "populations; --group keeps families together."
        )
    return found
