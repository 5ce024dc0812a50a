"""The functions of `demur`, to be awaited. They take the same arguments.

The work is done on another thread, so the caller's loop stays free.
"""

from demur import blocking
from demur.api.forms import awaitable

__all__ = [
    "analyze",
    "audit_prompts",
    "benchmark",
    "benchmark_endpoint",
    "benchmark_limits",
    "benchmark_suite",
    "build_prompts",
    "compare",
    "confirm",
    "demo",
    "draft_prompts",
    "explain",
    "export",
    "freeze_prompts",
    "generate",
    "import_run",
    "judge",
    "measure",
    "merge",
    "resume",
    "rows",
    "run",
    "save_figures",
    "score",
    "select",
    "spot_check",
    "status",
    "validate_prompts",
    "verify",
    "write_report",
]

analyze = awaitable(blocking.analyze)
audit_prompts = awaitable(blocking.audit_prompts)
benchmark = awaitable(blocking.benchmark)
benchmark_endpoint = awaitable(blocking.benchmark_endpoint)
benchmark_limits = awaitable(blocking.benchmark_limits)
benchmark_suite = awaitable(blocking.benchmark_suite)
build_prompts = awaitable(blocking.build_prompts)
compare = awaitable(blocking.compare)
confirm = awaitable(blocking.confirm)
demo = awaitable(blocking.demo)
explain = awaitable(blocking.explain)
draft_prompts = awaitable(blocking.draft_prompts)
export = awaitable(blocking.export)
freeze_prompts = awaitable(blocking.freeze_prompts)
generate = awaitable(blocking.generate)
import_run = awaitable(blocking.import_run)
judge = awaitable(blocking.judge)
measure = awaitable(blocking.measure)
merge = awaitable(blocking.merge)
resume = awaitable(blocking.resume)
rows = awaitable(blocking.rows)
run = awaitable(blocking.run)
save_figures = awaitable(blocking.save_figures)
score = awaitable(blocking.score)
select = awaitable(blocking.select)
spot_check = awaitable(blocking.spot_check)
status = awaitable(blocking.status)
validate_prompts = awaitable(blocking.validate_prompts)
verify = awaitable(blocking.verify)
write_report = awaitable(blocking.write_report)
