"""The blocking functions, which `demur` exports."""

import demur.commands.analyze
import demur.commands.bench
import demur.commands.bench.serving
import demur.commands.compare
import demur.commands.confirm
import demur.commands.demo
import demur.commands.draft
import demur.commands.explain
import demur.commands.export
import demur.commands.figures
import demur.commands.generate
import demur.commands.import_
import demur.commands.judge
import demur.commands.list_
import demur.commands.measure
import demur.commands.merge
import demur.commands.prompts
import demur.commands.report
import demur.commands.resume
import demur.commands.run
import demur.commands.score
import demur.commands.select
import demur.commands.simulate
import demur.commands.spot_check
import demur.commands.status
import demur.commands.verify  # noqa: F401 (reached as commands.NAME)
from demur import commands
from demur.api.forms import function, sending
from demur.options import exchanging, explaining, making, reading, running, tools

run = sending(running.RunOptions, commands.run.run)
resume = sending(running.ResumeOptions, commands.resume.resume)
judge = sending(running.JudgeOptions, commands.judge.judge)
generate = sending(making.GenerateOptions, commands.generate.generate)
verify = sending(making.VerifyOptions, commands.verify.verify)
confirm = sending(explaining.ConfirmOptions, commands.confirm.confirm)
audit_prompts = sending(making.AuditOptions, commands.prompts.audit_prompts)
draft_prompts = sending(making.DraftOptions, commands.draft.draft_prompts)
demo = sending(running.DemoOptions, commands.demo.demo)
benchmark_endpoint = sending(tools.EndpointOptions, commands.bench.serving.benchmark_endpoint)

status = function(reading.StatusOptions, commands.status.status)
score = function(reading.ScoreOptions, commands.score.score)
compare = function(reading.CompareOptions, commands.compare.compare)
analyze = function(reading.AnalyzeOptions, commands.analyze.analyze)
explain = function(explaining.ExplainOptions, commands.explain.explain)
measure = function(reading.MeasureOptions, commands.measure.measure)
write_report = function(reading.ReportOptions, commands.report.write_report)
save_figures = function(reading.FiguresOptions, commands.figures.save_figures)
rows = function(exchanging.RowsOptions, commands.export.rows)
export = function(exchanging.ExportOptions, commands.export.export)
import_run = function(exchanging.ImportOptions, commands.import_.import_run)
merge = function(exchanging.MergeOptions, commands.merge.merge)
spot_check = function(exchanging.SpotCheckOptions, commands.spot_check.spot_check)
select = function(making.SelectOptions, commands.select.select)
build_prompts = function(making.BuildOptions, commands.prompts.build_prompts)
validate_prompts = function(making.ValidateOptions, commands.prompts.validate_prompts)
freeze_prompts = function(making.FreezeOptions, commands.prompts.freeze_prompts)
benchmark = function(tools.RaceOptions, commands.bench.benchmark)
benchmark_suite = function(tools.SuiteOptions, commands.bench.benchmark_suite)
benchmark_limits = function(tools.LimitsOptions, commands.bench.benchmark_limits)
datasets = function(tools.DatasetsOptions, commands.list_.datasets)
levers = function(tools.LeversOptions, commands.list_.levers)
simulate = function(tools.SimulateOptions, commands.simulate.simulate)
