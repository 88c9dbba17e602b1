"""What the package's basics, an agent's preset and a `transfer.checkpoint` say for one env."""

import difflib
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dqn_cli.config.composing import compose_choice
from dqn_cli.config.interpolation import interpolated
from dqn_cli.config.keys import Layer, Sourced, all_fields, as_data, fields_with, layer_of, to_settings, unknown_key
from dqn_cli.config.length import planned_steps
from dqn_cli.config.search_path import SHIPPED, SearchPath
from dqn_cli.config.trust import check_trusted
from dqn_cli.core.errors import UserError, suggest
from dqn_cli.core.records import EnvSpec
from dqn_cli.data.logged.loading import load_dataset
from dqn_cli.envs.atari.arguments import atari_options, registered_settings
from dqn_cli.envs.building.registry import atari_arguments, is_stock, known_ids, registration
from dqn_cli.envs.make import probe_either_kind
from dqn_cli.envs.single.probe import terminates_in_random_play
from dqn_cli.learning.algorithm import algorithm_of
from dqn_cli.settings.registry import built_in, find, imported
from dqn_cli.settings.schema import KWARGS, EnvSettings, Settings, flat_settings, has_env
from dqn_cli.store.policy_file import find_policy

_UNTUNED = ("untuned", "untuned_vector", "untuned_planes", "untuned_image")
_TWO_PLAYER = ("two_player", "two_player_vector", "two_player_planes")
_ATARI = ("atari", "atari_long", "atari_ram")
FAMILIES = ("base", "vector", "planes", "image", *_ATARI, "terminating", *_UNTUNED, *_TWO_PLAYER)
_NETWORK_SWITCHES = ("output.distribution", "output.noisy", "network.memory")


class EnvKind(NamedTuple):
    family: str
    actions: str
    has_fields: bool = False  # its observation is several inputs
    two_player: bool = False
    terminating: bool = False  # its actions are continuous, and random ones soon end an episode

    @classmethod
    def of(cls, spec: EnvSpec) -> "EnvKind":
        return cls(spec.family, spec.action_kind, spec.has_fields, spec.two_player)


class Preset(NamedTuple):
    values: Layer  # for any env
    sections: dict[str, Layer]  # by family or env id


def probe_run(settings: Settings) -> tuple[EnvKind, Layer]:
    """As `probe_env`. A run with no env goes by its log."""
    if has_env(settings):
        return probe_env(settings.env)
    if settings.data.source is None:
        raise UserError("A run with no env learns from a log. Add data=FILE.")
    return EnvKind.of(load_dataset(settings.data, settings.env).spec), {}


def probe_env(env: EnvSettings) -> tuple[EnvKind, Layer]:
    """What kind of env it is, and the settings that its behaviour calls for."""
    if atari_arguments(env.id) and not env.batched:
        family = "vector" if atari_options(env).obs_type == "ram" else "atari"
        return EnvKind(family, "discrete"), as_data(registered_settings(env.id), "the env's registration")
    spec, found = probe_either_kind(env)
    is_single = not (env.batched or found.get("env.batched"))
    kind = EnvKind.of(spec)._replace(terminating=spec.continuous and is_single and terminates_in_random_play(env))
    return kind, as_data(found, "found by trying the env")


def agent_preset(choice: str, search: SearchPath) -> Preset:
    """A preset's file, or for a registered agent the preset of the algorithm that it builds on."""
    entry = imported("agent", choice) if ":" in choice else find("agent", choice)
    if entry is None or entry.is_built_in:
        return _preset(compose_choice("agent", choice, search))
    if search.find(f"agent/{choice}"):
        raise UserError(f"agent={choice} is both a preset and what {entry.module} registers. Give yours another name.")
    preset = _preset(compose_choice("agent", entry.plug_in.preset, search) if entry.plug_in.preset else {})
    classes = [each for each in entry.plug_in.Settings.__mro__ if not each.__module__.startswith("dqn_cli.")]
    declared = {name for each in classes for name in vars(each).get("__annotations__", {})}
    for layer in (preset.values, *preset.sections.values()):  # the class's own defaults beat tuning made for another
        for key in [key for key in layer if key.startswith("agent.") and key.split(".")[1] in declared]:
            del layer[key]
    preset.values.update(as_data({"agent.kind": entry.full_name}, f"agent={choice}"))
    return preset


def defining_keys(agents: list[str], search: SearchPath) -> list[str]:
    """The settings by which the presets of these agents are the algorithms that their names say."""
    keys = ["agent.kind", "output.dueling", "replay.prioritized", *_NETWORK_SWITCHES]
    keys += [key for entry in built_in("agent") for key in entry.plug_in.defining_settings]
    layers: list[Layer] = []
    for agent in agents:
        with suppress(UserError):  # the one that was replaced need not exist
            preset = agent_preset(str(agent), search)
            layers += [preset.values, *preset.sections.values()]
    return [key for key in keys if any(key in layer for layer in layers)]


def tuning(preset: Preset, env_id: str, kind: EnvKind | None, search: SearchPath, is_long: bool = False) -> Layer:
    """The sections that apply to an env. Without its kind, only those that apply whatever it is."""
    family = kind and kind.family
    name, stock = registration(env_id).id.removeprefix("ALE/"), is_stock(env_id)
    families = ["image", "atari"] if family == "atari" else [family] if family else []
    if is_long:
        families.append("atari_long")
    if family == "vector" and atari_arguments(env_id):
        families.append("atari_ram")
    if kind and kind.terminating:
        families.append("terminating")
    ids = list(dict.fromkeys([f"ALE/{name}", name, env_id]))
    is_tuned = stock and any(each.shipped for id_ in ids for each in preset.sections.get(id_, {}).values())
    applies = not is_tuned and family not in (None, "atari")
    untuned = [each for each in _UNTUNED if applies and each in ("untuned", f"untuned_{family}")]
    if kind and kind.two_player:
        untuned += [each for each in _TWO_PLAYER if each in ("two_player", f"two_player_{family}")]
    basics = Sourced(search.read(SHIPPED / "families.yaml")[0]["preset"], "configs/families.yaml", shipped=True)
    tuned: Layer = {}
    for sections in (_preset({"preset": basics}).sections, preset.sections):
        for section in ("base", *families, *untuned, *ids):
            for key, each in sections.get(section, {}).items():
                # The package's defaults give way to a user's preset, and its tuning is not for a namesake env.
                gives_way = section in (*untuned, "atari_long") and key in tuned and not tuned[key].shipped
                if not (each.shipped and (gives_way or (section in ids and not stock))):
                    tuned[key] = each
    return tuned


def tuning_for_run(
    preset: Preset, asked: Settings, given: Layer, kind: EnvKind, probed: Layer, root: Path, search: SearchPath
) -> Layer:
    """All that lies under the `given` values, of which `asked` is made."""
    _check_sections(preset, asked)
    tuned = tuning(preset, asked.env.id, kind, search)
    if kind.family == "atari" and "atari_long" in preset.sections:
        tuned = _for_length(planned_steps(asked, given), tuned, tuning(preset, asked.env.id, kind, search, True))
    # A tuned histogram is only a way to learn one value. It gives way to another head, loss or scale of rewards.
    others = ("output.distribution", "agent.clip_reward", "agent.reward_", *algorithm_of(asked).scalar_loss_settings)
    if _has_histogram(tuned) and not _has_histogram(given) and any(key.startswith(others) for key in given):
        for key in ("output.distribution", "output.atoms", "output.v_min", "output.v_max"):
            tuned.pop(key, None)
    tuned |= probed
    if asked.transfer.checkpoint is not None:
        tuned |= _transferred(asked, kind.family, tuned, root, given)
    return tuned


def _for_length(planned: int, usual: Layer, long: Layer) -> Layer:
    """A run that is to outlast the preset's own takes the `long` tuning, and its rate falls over the whole of it."""
    if planned <= (to_settings(interpolated({"steps": usual["steps"]}, strict=False)).steps or planned):
        return usual
    rate = long.get("agent.lr_steps")
    return long | as_data({"agent.lr_steps": planned}, "follows the run's length") if rate and rate.shipped else long


def _transferred(asked: Settings, family: str, tuned: Layer, root: Path, given: Layer) -> Layer:
    """The settings without which another run's weights would not fit, or would mean something else."""
    algorithm, on_atari = algorithm_of(asked), atari_arguments(asked.env.id)
    keys = [
        "network.layers",
        "network.width",
        "network.layer_norm",
        "network.goal_gaps",
        "env.history",
        "env.normalize",
    ]
    keys.append("env.rescale" if family == "vector" else "env.size")
    if not on_atari:
        keys.append("env.grayscale")
    if asked.transfer.part == "all":
        keys += ["network.memory", "output.", "agent.gamma", "agent.clip_reward", "agent.reward_"]
        keys += algorithm.transferred_settings
        keys += ["env.frame_skip", "agent.life_terminal"] if on_atari else ["env.repeat"]
    saved, path = find_policy(asked.transfer.checkpoint, root)
    if saved.settings.network.module and "network.name" not in given:
        check_trusted(saved.settings, path, with_env=False)
        imported("network", saved.settings.network.module, path)
        keys += ["network.name", "network.module", "network.kwargs."]
    # What the agent's name promises is not given up. Weights that do not fit it are refused later.
    promised = tuned.keys() & {*_NETWORK_SWITCHES, *algorithm.defining_settings}
    if _has_histogram(tuned):
        promised.remove("output.distribution")
    source = flat_settings(Settings(agent=algorithm.Settings())) | flat_settings(saved.settings)
    kept = {key: value for key, value in source.items() if key.startswith(tuple(keys)) and key not in promised}
    return as_data(kept, f"transfer.checkpoint={asked.transfer.checkpoint}")


def _preset(composed: Layer) -> Preset:
    preset = Preset({}, {})
    for key, each in composed.items():
        if not key.startswith("preset"):
            preset.values[key] = each
            continue
        sections: Any = each.value or {}
        if not isinstance(sections, dict) or not all(isinstance(tree, dict | None) for tree in sections.values()):
            raise UserError(f"{each.origin}: under preset, each section such as base or vector holds its settings.")
        for name, tree in sections.items():
            layer = layer_of(tree or {}, f"{each.origin}, {name}", shipped=each.shipped)
            preset.sections.setdefault(name, {}).update(layer)
    return preset


def _check_sections(preset: Preset, asked: Settings) -> None:
    """A misspelt section would never apply. An id that resembles no known one may be that of a user's env."""
    ids, known = known_ids(), fields_with(type(asked.agent))
    for section, layer in preset.sections.items():
        for key, each in layer.items():
            if not (key in known or key in all_fields() or key.startswith(KWARGS)):
                raise unknown_key(key, each.origin, known)
        if not layer or section in FAMILIES or section.removeprefix("ALE/") in ids or ":" in section:
            continue
        is_near = difflib.get_close_matches(section.lower(), [each.lower() for each in ids], 1, 0.85)
        if is_near or not re.search(r"-v[0-9]+$", section):
            raise UserError(
                f"{next(iter(layer.values())).origin}: that is not a section.{suggest(section, [*FAMILIES, *ids])} "
                f"Use {', '.join(FAMILIES)} or an env's id; for an env of your own, module:id."
            )


def _has_histogram(layer: Layer) -> bool:
    return "output.distribution" in layer and layer["output.distribution"].value == "histogram"
