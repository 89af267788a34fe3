"""Candidates' logs and graded folders, written without running an agent."""

from crossfix.core import events
from crossfix.core.messages import Message, Reply
from crossfix.research.benchmarks.folder import BenchmarkFolder, Grade, Grades, Manifest, TaskResult


def opened(prompt="the issue", phase="reproduce", **fields):
    fields = {"system": "be brief", "action_format": "markdown_bash", **fields}
    return [events.Opened(phase=phase, prompt=prompt, **fields)]


def replied(text, phase, **fields):
    message = Message(role="assistant", content=text, **fields)
    return events.Replied(phase=phase, role="planner", reply=Reply(message=message))


def turn(text, phase="reproduce", output=None, **fields):
    return [
        replied(text, phase, **fields),
        events.Acted(phase=phase, command=text),
        events.Observed(phase=phase, text=output or f"output of {text}", exit_code=0),
    ]


def misformatted(text, phase="reproduce"):
    return [replied(text, phase), events.Misformatted(phase=phase, error="no command")]


def graded(path, tasks):
    """`tasks` maps an id to {candidate number: (outcome, events)}."""
    folder, results = BenchmarkFolder(path), {}
    for name, candidates in tasks.items():
        verdicts = {}
        for number, (outcome, log) in candidates.items():
            candidate = folder.run(name).candidate(number)
            candidate.path.mkdir(parents=True)
            writer = events.EventLog(candidate.log)
            for event in log:
                writer.append(event)
            verdicts[candidate.name] = Grade(outcome=outcome)
        winner = min(verdicts)
        results[name] = TaskResult(
            repo="r", winner=winner, verdict=verdicts[winner], candidates=verdicts
        )
    shared = {"dataset": "d", "system": "s", "tasks": results}
    folder.manifest_file.write_text(Manifest(**shared).model_dump_json())
    folder.results_file.write_text(
        Grades(total=len(tasks), resolved=[], **shared).model_dump_json()
    )
    return path
