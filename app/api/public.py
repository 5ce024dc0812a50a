"""The blocking functions, which `demur` exports."""

from demur.api import (
    benchmarks,
    files,
    listing,
    making,
    pictures,
    prompts,
    questions,
    scores,
    sweeps,
)
from demur.api import demo as demos
from demur.api.forms import blocking, checked

run = blocking(sweeps.run)
resume = blocking(sweeps.resume)
judge = blocking(sweeps.judge)
generate = blocking(making.generate)
verify = blocking(making.verify)
audit_prompts = blocking(prompts.audit_prompts)
demo = blocking(demos.demo)
benchmark_endpoint = blocking(benchmarks.benchmark_endpoint)

status = checked(scores.status)
score = checked(scores.score)
compare = checked(questions.compare)
analyze = checked(questions.analyze)
measure = checked(questions.measure)
rows = checked(files.rows)
export = checked(files.export)
import_run = checked(files.import_run)
merge = checked(files.merge)
spot_check = checked(files.spot_check)
write_report = checked(pictures.write_report)
save_figures = checked(pictures.save_figures)
select = checked(making.select)
build_prompts = checked(prompts.build_prompts)
validate_prompts = checked(prompts.validate_prompts)
freeze_prompts = checked(prompts.freeze_prompts)
benchmark = checked(benchmarks.benchmark)
benchmark_suite = checked(benchmarks.benchmark_suite)
benchmark_limits = checked(benchmarks.benchmark_limits)
datasets = checked(listing.datasets)
levers = checked(listing.levers)
simulate = checked(listing.simulate)
