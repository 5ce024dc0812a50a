"""The blocking functions, which `demur` exports."""

from demur.api.forms import blocking, checked
from demur.commands import analyze as analyze_command
from demur.commands import bench as benchmarks
from demur.commands import compare as compare_command
from demur.commands import demo as demos
from demur.commands import export as export_command
from demur.commands import figures as figures_command
from demur.commands import generate as generate_command
from demur.commands import import_ as import_command
from demur.commands import judge as judge_command
from demur.commands import list_ as list_command
from demur.commands import measure as measure_command
from demur.commands import merge as merge_command
from demur.commands import prompts
from demur.commands import report as report_command
from demur.commands import resume as resume_command
from demur.commands import run as run_command
from demur.commands import score as score_command
from demur.commands import select as select_command
from demur.commands import simulate as simulate_command
from demur.commands import spot_check as spot_check_command
from demur.commands import status as status_command
from demur.commands import verify as verify_command

run = blocking(run_command.run)
resume = blocking(resume_command.resume)
judge = blocking(judge_command.judge)
generate = blocking(generate_command.generate)
verify = blocking(verify_command.verify)
audit_prompts = blocking(prompts.audit_prompts)
demo = blocking(demos.demo)
benchmark_endpoint = blocking(benchmarks.benchmark_endpoint)

status = checked(status_command.status)
score = checked(score_command.score)
compare = checked(compare_command.compare)
analyze = checked(analyze_command.analyze)
measure = checked(measure_command.measure)
rows = checked(export_command.rows)
export = checked(export_command.export)
import_run = checked(import_command.import_run)
merge = checked(merge_command.merge)
spot_check = checked(spot_check_command.spot_check)
write_report = checked(report_command.write_report)
save_figures = checked(figures_command.save_figures)
select = checked(select_command.select)
build_prompts = checked(prompts.build_prompts)
validate_prompts = checked(prompts.validate_prompts)
freeze_prompts = checked(prompts.freeze_prompts)
benchmark = checked(benchmarks.benchmark)
benchmark_suite = checked(benchmarks.benchmark_suite)
benchmark_limits = checked(benchmarks.benchmark_limits)
datasets = checked(list_command.datasets)
levers = checked(list_command.levers)
simulate = checked(simulate_command.simulate)
