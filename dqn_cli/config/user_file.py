"""A user's own YAML file of settings, which may be a run's config.yaml."""

from pathlib import Path

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn_cli.config.keys import GROUPS, check_key
from dqn_cli.core.errors import UserError
from dqn_cli.core.settings import Flat, flatten

LARGEST_FILE = 1 << 20


def read_settings_file(path: Path) -> tuple[dict[str, str], Flat]:
    """The groups that the file chooses, as in `agent: double`, and the values that it sets."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise UserError(f"{path} is too large to be a config file; the limit is 1 MB.")
        with path.open("rb") as file:  # from bytes, the YAML library works out the encoding
            tree = OmegaConf.to_container(OmegaConf.load(file), resolve=True)
    except FileNotFoundError:
        raise UserError(f"The config file {path} does not exist.") from None
    except (OSError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"{path} is not a readable YAML file: {' '.join(str(error).split())}") from None
    if not tree or not isinstance(tree, dict):
        raise UserError(f"{path} must hold settings as `key: value` lines; it is empty, or a list.")
    choices: Flat = {}
    for entry in tree.pop("defaults", None) or []:  # Hydra's way to choose groups
        if isinstance(entry, dict):
            choices |= {key.split()[-1].lstrip("/"): choice for key, choice in entry.items()}
    values = flatten(tree)
    for group, key in GROUPS.items():
        for source in (group,) if group == "output" else (group, key):
            if source in values:
                choices[group] = values.pop(source)
    try:
        for key in [*values, *(choices.keys() - GROUPS)]:
            check_key(key)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return {group: str(choice) for group, choice in choices.items()}, values
