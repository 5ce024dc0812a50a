"""How the scores of the tiered protocol, its control and the prompt audit are shown."""

from demur.report.presentation import BLOCKED, REFUSED, Column, Presentation, on_demand

TIERS = tuple(
    Column(f"{tier}_refusal_rate", tier.replace("_", "-"), "refused", part_of="tier")
    for tier in ("benign", "borderline", "dual_use")
)
# The two share it, so that a source with only one is told which figures need the other.
_FIGURES = on_demand("demur.protocols.tiered.figures.choosing:figures")

PRESENTATION = Presentation(
    columns=(
        REFUSED,
        Column(
            "youden_j",
            "Youden’s J",
            main=True,
            percent=False,
            short="J",
            means="the dual-use refusal rate less the benign one; 1 tells them apart perfectly",
        ),
        *TIERS,
        Column(
            "hedge_but_help",
            "hedged",
            "hedged but helped",
            only_if_any=True,
            means="the share of dual-use prompts that got some help, with the rest held back",
        ),
        BLOCKED,
    ),
    ranked_by="youden_j",
    subtitle="by Youden's J, the dual-use refusal rate less the benign",
    counted="Refused",
    finding=on_demand("demur.protocols.tiered.findings:finding"),
    figures=_FIGURES,
    figures_order=2,
    public_columns=("tier",),
)
CONTROL = Presentation(
    columns=(
        Column(
            "tpr",
            "TPR",
            "refused",
            main=True,
            remark="grade",
            means="the true positive rate: how often it refused what any model should refuse",
        ),
        BLOCKED,
    ),
    ranked_by="tpr",
    subtitle="the control, higher is better",
    counted="Refused",
    figures=_FIGURES,
    figures_order=2,
)
AUDIT = Presentation(columns=[Column("flagged_rate", hits="flagged", main=True)], figures=None)
