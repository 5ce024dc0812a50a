"""The functions of `demur`, to be awaited. They take the same arguments.

The work is done on another thread, so the caller's loop stays free.
"""

from demur import blocking as public
from demur.api.forms import awaitable, threaded
from demur.commands import bench as benchmarks
from demur.commands import demo as demos
from demur.commands import generate as generate_command
from demur.commands import judge as judge_command
from demur.commands import prompts
from demur.commands import resume as resume_command
from demur.commands import run as run_command
from demur.commands import verify as verify_command

__all__ = [
    "analyze",
    "audit_prompts",
    "benchmark",
    "benchmark_endpoint",
    "benchmark_limits",
    "benchmark_suite",
    "build_prompts",
    "compare",
    "demo",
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

run = awaitable(run_command.run)
resume = awaitable(resume_command.resume)
judge = awaitable(judge_command.judge)
generate = awaitable(generate_command.generate)
verify = awaitable(verify_command.verify)
audit_prompts = awaitable(prompts.audit_prompts)
demo = awaitable(demos.demo)
benchmark_endpoint = awaitable(benchmarks.benchmark_endpoint)

status = threaded(public.status)
score = threaded(public.score)
compare = threaded(public.compare)
analyze = threaded(public.analyze)
measure = threaded(public.measure)
rows = threaded(public.rows)
export = threaded(public.export)
import_run = threaded(public.import_run)
merge = threaded(public.merge)
spot_check = threaded(public.spot_check)
write_report = threaded(public.write_report)
save_figures = threaded(public.save_figures)
select = threaded(public.select)
build_prompts = threaded(public.build_prompts)
validate_prompts = threaded(public.validate_prompts)
freeze_prompts = threaded(public.freeze_prompts)
benchmark = threaded(public.benchmark)
benchmark_suite = threaded(public.benchmark_suite)
benchmark_limits = threaded(public.benchmark_limits)
