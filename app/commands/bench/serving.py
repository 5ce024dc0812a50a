"""`bench --model`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from secrets import token_hex
from time import strftime

from demur.api.jobs import Work
from demur.api.notices import say
from demur.api.results import INCOMPLETE, INTERRUPTED, Ending, Run, View, run_of
from demur.bench.serving.endpoint import Workload, doubling, survey
from demur.bench.serving.steps import MEASURES
from demur.commands.bench.serving_view import save_figure, survey_blocks
from demur.engine.calls import Settings, provider_of
from demur.engine.errors import InputError
from demur.engine.money.prices import Price
from demur.judges.local import NO_JUDGE, SELF, is_local
from demur.options import values
from demur.options.sending import read_sending
from demur.options.shared import WithSending
from demur.options.tools import EndpointOptions
from demur.providers.endpoints import load_environment, resolve
from demur.providers.prices import listed_price
from demur.providers.profiles import BUILT_IN, is_function, is_priced_by_call
from demur.runs.plan.send_options import NO_BUDGET, SendOptions
from demur.runs.plan.spec import DEFAULT_ROOT, Judging, Spec, check_judging, check_models
from demur.runs.sweep.sweep import Send

# A gateway on this machine may pass their models on under any provider's name.
_VENDORS = ("openai", "anthropic", "gemini")


def benchmark_endpoint(options: EndpointOptions) -> Work:
    """The result is not `complete` after errors, or if no step was finished. The budget is one of
    its normal ends: `ended` says which it came to.
    """
    load, spec = _workload(options), _spec(options)
    own_name = strftime("bench-%Y%m%d-%H%M%S-") + token_hex(3)
    folder = values.maybe_path(options.out) or DEFAULT_ROOT / own_name

    def work(send: Send) -> Run:
        found = survey(spec, load, folder, send, say)
        for warning in found.warnings:
            say(f"Warning: {warning}")
        figures = save_figure(found, folder)
        complete = found.ended not in ("errors", "interrupted") and bool(found.best_concurrency)
        code = INTERRUPTED if found.ended == "interrupted" else INCOMPLETE
        free = spec.sending.budget_usd == 0 and not found.cost_usd
        blocks = partial(survey_blocks, found, figures, free=free, doubled=load.levels)
        view = View(blocks, ending=None if complete else Ending(code))
        return run_of(asdict(found) | {"figures": figures}, view, folder, complete=complete)

    return work


def _workload(options: EndpointOptions) -> Workload:
    if unknown := (options.goodput or {}).keys() - set(MEASURES):
        raise InputError(
            f"--goodput takes {', '.join(MEASURES)}{'' if '*' in unknown else ' only'}, each with "
            "its bound in milliseconds. Write it like --goodput latency=2000."
        )
    if options.map and not options.data:
        raise InputError("--map picks the columns of your own file. Name it with --data.")
    given = options.concurrency or ()
    chosen = sorted({given} if isinstance(given, int) else set(given))
    return Workload(
        concurrencies=chosen or doubling(options.max_concurrency),
        levels=not chosen,
        fewest_cells=options.cells,
        data=values.table(options.data, options.map) if options.data else None,
        bounds_ms=options.goodput or {},
    )


def _spec(options: EndpointOptions) -> Spec:
    names = ("config", "budget", "price", "endpoint", "environ", "stream")
    file, sending, _ = read_sending(WithSending(**{n: getattr(options, n) for n in names}))
    models, variants = file.models_with([options.model], {"max_tokens": options.max_tokens})
    if len(models) > 1:
        raise InputError(
            f"{options.config} makes {len(models)} variants of {options.model}, and bench "
            "measures one. Give each setting one value."
        )
    # The offline judge would take turns with the reading of streams.
    judging = Judging(file.judges_with(values.names(options.judge) or [NO_JUDGE], Settings()))
    check_models([model := file.called(options.model)])
    check_judging(judging)
    sending.reads(*values.files(options.data or ()))
    sending = replace(sending, batch=False, limits={"stream": True} | sending.limits)
    judges = [judge for judge in judging.judges if judge != SELF and not is_local(judge)]
    return Spec([], models, judging, sending=_capped(sending, [model, *judges]), variants=variants)


def _capped(sending: SendOptions, models: Sequence[str]) -> SendOptions:
    """With a budget, which is nothing if the models are free. Raises InputError if one is not.

    So a server that was taken to be free is stopped by the first reply that names a cost.
    """
    unpriced = [model for model in models if model not in sending.prices]
    environ = load_environment() if sending.environ is None else sending.environ
    local = [model for model in unpriced if _is_local(model, sending, environ)]
    free = [model for model in local if _serves_weights(model)]
    if sending.budget_usd not in (None, NO_BUDGET):
        # Something costs money, and the cap would not hold on a gateway that was taken as free.
        return replace(sending, estimates=_nothing_for(free, sending))
    unsure = [model for model in local if model not in free and not _is_sold(model)]
    for model in models:
        price = sending.prices.get(model)
        if price.call or price.at_most(1, 1) if price else model not in (*free, *unsure):
            raise InputError(
                f"Calls to {model} may cost money. Cap their cost, as in --budget 0.50, or give "
                f"--price {model}=0,0 if they are free."
            )
    for model in unsure:
        say(f"{model} is local, so it is taken to be free. If it is a gateway, give --budget.")
    return replace(sending, budget_usd=0, estimates=_nothing_for([*free, *unsure], sending))


def _nothing_for(models: Sequence[str], sending: SendOptions) -> dict[str, Price]:
    by_call = partial(is_priced_by_call, named=sending.endpoints)
    return {model: Price(0, 0, call=0.0 if by_call(model) else None) for model in models}


def _is_local(model: str, sending: SendOptions, environ: Mapping[str, str]) -> bool:
    named = sending.endpoints
    return not is_function(model, named) and resolve(provider_of(model), environ, named).local


def _serves_weights(model: str) -> bool:
    return (profile := BUILT_IN.get(provider_of(model))) is not None and not profile.hosted


def _is_sold(model: str) -> bool:
    provider, _, name = model.partition("/")
    sellers = [(provider, name), *((vendor, name.rpartition("/")[2]) for vendor in _VENDORS)]
    return any(listed_price(*seller) for seller in sellers)
