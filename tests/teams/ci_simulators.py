"""Simulate enough of GitHub Actions and GitLab CI to run the commands of the example files.

Each job starts in a new directory, and receives only the caches and artifacts that the file
declares. The `pip install` step is skipped.
"""

import re
import shutil
from abc import ABC, abstractmethod
from itertools import count
from pathlib import Path

import yaml

from tests.teams.team import EXAMPLES_DIRECTORY, Checkout, OriginRepository, ScriptResult

# Only pipelines of the default branch receive it, if the file uses the service's protection.
WRITER_SECRET = "SHORTLIST_WRITER"


class CiSimulator(ABC):
    def __init__(self, team: OriginRepository, file_name: str, secrets: dict[str, str]) -> None:
        self.team, self.secrets = team, secrets
        self.config = yaml.safe_load((EXAMPLES_DIRECTORY / file_name).read_text(encoding="utf-8"))
        self.cache_directory = team.root.with_name("cache")  # That of the default branch.
        self.summary_path = team.root.with_name("summary")
        self._directory_numbers = count()

    def trigger_pipeline(self, event: str, branch: str = "main") -> list[ScriptResult]:
        """Return each command's result for `event`: push, schedule or pull_request."""
        self._artifact_directory = self._allocate_directory()
        self._results: list[ScriptResult] = []
        self._run_pipeline(event, branch)
        return self._results

    @abstractmethod
    def _run_pipeline(self, event: str, branch: str) -> None: ...

    def _allocate_directory(self) -> Path:
        return self.team.root.with_name(f"directory {next(self._directory_numbers)}")

    def _get_secrets(self, is_protected: bool) -> dict[str, str]:
        return {k: v for k, v in self.secrets.items() if is_protected or k != WRITER_SECRET}

    def _run_command(self, runner: Checkout, command: str) -> bool:
        """Return True if `command` succeeds."""
        if command.startswith("pip install"):
            return True
        self._results.append(runner.run_script(command))
        return self._results[-1].status == 0


class GitHubSimulator(CiSimulator):
    def _run_pipeline(self, event: str, branch: str) -> None:
        assert event in self.config[True]  # YAML parses the key "on" as a Boolean.
        is_passing = True
        for job in self.config["jobs"].values():
            shards = job.get("strategy", {}).get("matrix", {}).get("shard", [None])
            secrets = self._get_secrets("environment" in job and event != "pull_request")
            self._context = {f"secrets.{name}": value for name, value in secrets.items()}
            self._context |= {"github.event_name": event, "strategy.job-total": len(shards)}
            if self._should_run(job, is_passing):
                for shard in shards:
                    is_passing &= self._run_job(job, shard)

    def _run_job(self, job: dict, shard: int | None) -> bool:
        self._context["matrix.shard"] = shard
        variables = self._expand_values(self.config.get("env", {}) | job.get("env", {}))
        variables["GITHUB_STEP_SUMMARY"] = str(self.summary_path)
        runner = Checkout(self._allocate_directory(), **variables)
        runner.root.mkdir()
        is_passing = True
        for step in job["steps"]:
            if not self._should_run(step, is_passing):
                continue
            if "run" in step:
                is_passing &= self._run_command(runner, self._expand_expressions(step["run"]))
            else:
                action = step["uses"].removeprefix("actions/").partition("@")[0]
                self._run_action(action, self._expand_values(step.get("with", {})), runner.root)
        return is_passing

    def _run_action(self, action: str, inputs: dict[str, str], root: Path) -> None:
        path = root / inputs.get("path", "")
        if action == "checkout":
            self.team.create_clone(root.name, int(inputs.get("fetch-depth", 1)))
        elif action == "cache/restore":
            copy_if_exists(self.cache_directory / inputs["path"], path)
        elif action == "cache/save":
            assert copy_if_exists(path, self.cache_directory / inputs["path"])
        elif action == "upload-artifact":
            assert inputs["include-hidden-files"]
            assert copy_if_exists(path, self._artifact_directory / inputs["name"] / path.name)
        elif action == "download-artifact" and "name" in inputs:
            assert copy_if_exists(self._artifact_directory / inputs["name"], path)
        elif action == "download-artifact":
            for artifact in self._artifact_directory.glob(inputs["pattern"]):
                copy_if_exists(artifact, path / artifact.name)
        else:
            assert action == "setup-python"

    def _should_run(self, step: dict, is_passing: bool) -> bool:
        condition = step.get("if", "True")
        is_reached = is_passing or "!cancelled()" in condition
        return is_reached and self._expand_expressions(condition) == "True"

    def _expand_values(self, mapping: dict) -> dict[str, str]:
        return {name: self._expand_expressions(str(value)) for name, value in mapping.items()}

    def _expand_expressions(self, text: str) -> str:
        def evaluate_expression(match: re.Match) -> str:
            code = match[1].replace("!cancelled()", "True").replace("&&", "and").replace("||", "or")
            code = re.sub(r"\w+\.[\w-]+", lambda name: repr(self._context.get(name[0], "")), code)
            return str(eval(code))

        return re.sub(r"\$\{\{ (.*?) \}\}", evaluate_expression, text)


class GitLabSimulator(CiSimulator):
    """Every pipeline uses the default branch's cache, as those that a Maintainer starts do."""

    def _run_pipeline(self, event: str, branch: str) -> None:
        api_directory = self.team.root.with_name("api")  # curl reads it through a file URL.
        is_default_branch = event != "pull_request" and branch == "main"
        self._variables = self._get_secrets(is_default_branch) | {
            "CI_PIPELINE_SOURCE": event.replace("pull_request", "merge_request_event"),
            "CI_DEFAULT_BRANCH": "main",
            "CI_API_V4_URL": api_directory.as_uri(),
            "CI_PROJECT_ID": "1",
        }
        if event == "pull_request":
            base_commit = self.team.check_script("git rev-parse HEAD^").output.strip()
            self._variables["CI_MERGE_REQUEST_DIFF_BASE_SHA"] = base_commit
        else:
            self._variables["CI_COMMIT_BRANCH"] = branch
        self._variables |= self._find_rule(self.config["workflow"]).get("variables", {})
        is_passing = True
        for name, job in self.config.items():
            rule = None if name.startswith(".") or "script" not in job else self._find_rule(job)
            if rule is not None and (is_passing or rule.get("when") == "always"):
                for index in range(job.get("parallel", 1)):
                    is_passing &= self._run_job(name, job, index + 1)
        if is_passing and is_default_branch and ".download" in self.config:
            job_name = re.search(r"\?job=(\w+)", self.config[".download"])[1]
            path = api_directory / "projects/1/jobs/artifacts/main/download"
            archive = shutil.make_archive(str(path), "zip", self._artifact_directory / job_name)
            Path(archive).replace(path)

    def _find_rule(self, job: dict) -> dict | None:
        """Return the first rule of `job` whose condition is true."""
        for rule in job.get("rules", [{}]):
            condition = rule.get("if", "True")
            if eval(re.sub(r"\$(\w+)", lambda name: repr(self._variables.get(name[1])), condition)):
                return rule
        return None

    def _create_runner(self, job: dict, node_index: int) -> Checkout:
        root = self._allocate_directory()
        variables = self._variables | {
            "CI_NODE_INDEX": str(node_index),
            "CI_NODE_TOTAL": str(job.get("parallel", 1)),
            "CI_PROJECT_DIR": str(root),
            "GIT_CONFIG_GLOBAL": f"{root}.gitconfig",
            "GIT_TEST_ASSUME_DIFFERENT_OWNER": "1",  # As in a container with another user.
        }
        for name, value in job.get("variables", {}).items():
            variables[name] = self._variables.get(value[1:], value)
        return self.team.create_clone(root.name, int(variables.get("GIT_DEPTH", 1)), **variables)

    def _run_job(self, name: str, job: dict, node_index: int) -> bool:
        runner = self._create_runner(job, node_index)
        cache, artifacts = job.get("cache", {}), job.get("artifacts", {})
        policy = cache.get("policy", "pull-push")
        if "pull" in policy:
            for path in cache.get("paths", []):
                copy_if_exists(self.cache_directory / path, runner.root / path)
        for need in job.get("needs", []):
            job_name = need if isinstance(need, str) else need["job"]
            copy_if_exists(self._artifact_directory / job_name, runner.root)
        commands = [*self.config["default"]["before_script"], *job["script"]]
        is_passing = all(self._run_command(runner, command) for command in commands)
        for command in job.get("after_script", []):
            self._run_command(runner, command)
        if "push" in policy and (is_passing or cache.get("when") == "always"):
            for path in cache.get("paths", []):
                assert copy_if_exists(runner.root / path, self.cache_directory / path)
        if is_passing or artifacts.get("when") == "always":
            for path in artifacts.get("paths", []):
                assert copy_if_exists(runner.root / path, self._artifact_directory / name / path)
                if "expose_as" in artifacts:
                    copy_if_exists(runner.root / path, self.summary_path)
        return is_passing


def copy_if_exists(source: Path, target: Path) -> bool:
    """Copy the file or directory `source` to `target`. Return False if it does not exist."""
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    elif source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    return source.exists()
