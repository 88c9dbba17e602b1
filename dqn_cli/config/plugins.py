"""Hydra's launchers and sweepers, which come as extras."""

from dqn_cli.core.errors import UserError, require_extra

_MODULES = {
    "joblib": "hydra_joblib_launcher",
    "submitit": "hydra_submitit_launcher",
    "ray": "hydra_ray_launcher",
    "optuna": "hydra_optuna_sweeper",
}


def chosen_plugins(overrides: list[str], multirun: bool) -> set[str]:
    """The extras that the overrides use, all of which are installed."""
    chosen = set()
    for key, _, choice in (text.lstrip("+").partition("=") for text in overrides):
        if key in ("hydra/launcher", "hydra/sweeper") and (extra := choice.partition("_")[0]) in _MODULES:
            require_extra(extra, f"{key}={choice}", f"hydra_plugins.{_MODULES[extra]}")
            if not multirun:
                raise UserError(f"{key}={choice} is for sweeps. Add -m.")
            chosen.add(extra)
    return chosen
