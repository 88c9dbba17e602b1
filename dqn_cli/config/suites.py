"""`suite=`: a set of games and the protocol under which their scores were published."""

import json
from importlib import resources

import yaml

from dqn_cli.config.hydra_app import check_choice, key_of
from dqn_cli.core.errors import UserError
from dqn_cli.core.settings import flatten


def expand_suite(overrides: list[str], multirun: bool) -> list[str]:
    """The suite's settings come first, so that the user's own win, `env=` included."""
    names = [text.partition("=")[2] for text in overrides if key_of(text) == "suite"]
    if not names:
        return overrides
    check_choice("suite", names[-1], None)
    rest = [text for text in overrides if key_of(text) != "suite"]
    if not multirun and "env" not in map(key_of, rest):
        raise UserError(f"suite={names[-1]} is several games. Add -m to sweep them, or env= for its protocol on one.")
    suite = yaml.safe_load(resources.files("dqn_cli.configs").joinpath(f"suite/{names[-1]}.yaml").read_bytes())
    games = ",".join(f"{game}-v5" for game in suite.pop("games"))
    return [f"env={games}", *(f"{key}={json.dumps(value)}" for key, value in flatten(suite).items()), *rest]
