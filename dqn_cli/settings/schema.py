"""The settings that every run has: type, default, limits and meaning. Each algorithm declares its own beside it."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

Flat = dict[str, Any]  # settings under their dotted keys
UnusedSettings = Iterator[tuple[tuple[str, ...], str]]  # the beginnings of keys that would have no effect, and why
KWARGS = ("env.kwargs.", "eval.kwargs.", "network.kwargs.")  # under these, any key is a constructor's argument
WRAPPERS = ("env.wrappers", "eval.wrappers")
MOST_STEPS = 10**12
NO_ENV = "none"  # the `env.id` of a run that learns from a log alone
CONTINUOUS_AGENT = "fast_sac"  # for an env with continuous actions, if the user names no agent
PLACEMENT = ("env.workers", "env.cluster", "env.timeout")
# They change how a run is carried out, and nothing that it learns beyond the rounding of another device.
OPERATIONAL = (
    "steps",
    "minutes",
    "device",
    "display",
    "log.",
    "eval.",
    "checkpoint.",
    "compute.",
    "callbacks",
    *PLACEMENT,
)
# They change what a score means.
PROTOCOL = (
    "env.sticky",
    "env.frame_skip",
    "env.repeat",
    "env.noop_max",
    "env.fire",
    "env.max_steps",
    "env.mask",
    "env.kwargs",
    "env.wrappers",
    "eval.epsilon",
    "eval.max_steps",
    "eval.kwargs",
    "eval.wrappers",
)
TRANSFERRED_LAYERS = ("torso", "all")
OPTIMIZERS = ("adam", "radam", "rmsprop", "rmsprop_centered", "sgd")


def setting(
    default: Any,
    help: str = "",
    low: float | None = None,
    high: float | None = None,
    choices: tuple[str, ...] = (),
    fixed: bool = False,
    run_share: float | None = None,
    search: Sequence[Any] | Callable[[Any], Sequence[Any]] = (),
) -> Any:
    """Declare a field of a settings dataclass. A `fixed` one cannot change when a run resumes.

    One with a `run_share` is the length of a schedule: null stands for that share of `steps`, and unless the user has
    set it, it stretches when the run is extended. `search` holds the values that `dqn tune` tries besides the run's
    default, or is a function from that default to them.
    """
    limits = {"low": low, "high": high, "choices": choices, "fixed": fixed}
    metadata = {"help": help, **limits, "run_share": run_share, "search": search}
    if isinstance(default, list | dict):
        return field(default_factory=lambda: copy.deepcopy(default), metadata=metadata)
    return field(default=default, metadata=metadata)


def times(*factors: float, unless: float = 0) -> Callable[[float], list[float]]:
    """For `search`: rounded multiples of the default. A default of `unless` means that the setting is not in use."""

    def multiples(default: float) -> list[float]:
        exact = [default * factor for factor in factors if default != unless]
        return [max(1, round(each)) if isinstance(default, int) else float(f"{each:.2g}") for each in exact]

    return multiples


@dataclass
class EnvSettings:
    id: str = setting("CartPole-v1", "Gymnasium id; set it with `env=`", fixed=True)
    count: int = setting(1, "Parallel envs; over 1,024 only if `env.batched`", 1, 65_536, fixed=True)
    batched: bool = setting(
        False,
        "Step a `VectorEnv` whole; a new run finds out, unless the id has both kinds",
        fixed=True,
    )
    history: int = setting(1, "Frames stacked", 1, 64, fixed=True)
    size: int | None = setting(
        None, "Side that images are resized to; null shrinks larger ones to 84", 1, 512, fixed=True
    )
    rescale: bool = setting(False, "Map each bounded entry of a vector observation onto [-1, 1]", fixed=True)
    normalize: bool = setting(
        False, "Standardise vectors and small pictures by running statistics, which the policy holds", fixed=True
    )
    grayscale: bool = setting(False, "Turn colour pictures grey", fixed=True)
    max_steps: int | None = setting(None, "Steps after which a game is cut off; null is the id's limit", 1, 10**7)
    repeat: int = setting(1, "Outside Atari: times that each action is sent, with the rewards summed", 1, 1000)
    mask: bool = setting(True, "Respect the env's action mask, if it has one", fixed=True)
    sticky: float | None = setting(
        None, "Atari: chance that a frame repeats the last action; null follows the id", 0, 1
    )
    frame_skip: int = setting(4, "Atari: frames per step", 1, 64)
    noop_max: int = setting(30, "Atari: a game starts after fewer than this many random idle frames", 0, 1000)
    fire: bool = setting(True, "Atari: press FIRE as a game starts")
    action_names: list[str] | None = setting(None, "What to call the actions")
    kwargs: dict[str, Any] = setting({}, "Arguments for the env's constructor")
    wrappers: list[Any] = setting([], "Wrappers, innermost first: `module:Class`, or one of `gymnasium.wrappers`")
    mask_source: str | None = setting(
        None, "Where a mask is that `reset` does not show; a new run finds out", choices=("info", "method"), fixed=True
    )
    exclusive: bool = setting(False, "Only one copy may exist at a time; a new run finds out")
    global_random: bool = setting(
        False, "The env draws from global generators, so they are seeded for each of its steps; a new run finds out"
    )
    resume_by: str | None = setting(
        None,
        "How a batched env's episodes are restored; a new run finds out",
        choices=("snapshot", "replay", "restart"),
    )
    hidden: bool = setting(False, "Two players: one knows what the other does not; a new run looks for that")
    show_player: bool = setting(
        False, "Two players: add whose turn it is to the observation; a new run looks for the need", fixed=True
    )
    workers: int | None = setting(None, "Processes that step the envs; 0 is none, null goes by their speed", 0, 1024)
    cluster: str | None = setting(None, "Address of a Ray cluster, on which the workers then run")
    timeout: float = setting(120.0, "Seconds that a worker's env may take for one step", 0.01, 1e6)


@dataclass
class DataSettings:
    source: str | None = setting(None, "A log: a `.csv` or `.parquet` file, or `minari:ID`; set it with `data=`")
    obs: list[str] | None = setting(None, "The observation's columns; null is all that have no other use", fixed=True)
    ignore: list[str] = setting([], "Columns to leave out", fixed=True)
    categories: list[str] = setting([], "Columns whose numbers are labels, not amounts", fixed=True)
    action: Any = setting(None, "The action's column, or a list of them; null goes by name", fixed=True)
    actions: str = setting(
        "auto",
        "Their kind; by default fractions are continuous",
        choices=("auto", "discrete", "continuous"),
        fixed=True,
    )
    reward: str | None = setting(None, "The reward's column; null goes by name", fixed=True)
    episode: str | None = setting(None, "The column that tells episodes apart; null goes by name", fixed=True)
    terminated: str | None = setting(None, "The column that marks an ending; null goes by name", fixed=True)
    truncated: str | None = setting(None, "The column that marks a time limit; null goes by name", fixed=True)
    decimal: str = setting("auto", "The decimal mark of numbers in text", choices=("auto", "point", "comma"))
    held_out: float = setting(0.3, "With no env: the share of episodes kept for the estimate", 0, 0.9, fixed=True)
    share: float = setting(0.25, "With an env: the share of each batch that comes from the log", 0.01, 1)
    pretrain: int = setting(2000, "With an env: updates on the log alone, before the first step", 0, 10**9, fixed=True)
    imitation: float = setting(1.0, "With an env: first weight of the loss that imitates the logged actions", 0, 1e6)
    imitation_steps: int | None = setting(
        None, "Step at which that weight is 0; null is a fifth of `steps`", 1, MOST_STEPS, run_share=0.2
    )


@dataclass
class NetworkSettings:
    name: str = setting("auto", "Set it with `network=`")
    layers: str | None = setting(None, "Layer string; null chooses one that suits the observations")
    width: int = setting(1, "Multiplies the channels of every convolution", 1, 16)
    layer_norm: bool = setting(False, "LayerNorm after every convolution and dense layer")
    goal_gaps: bool = setting(False, "The layers also get the desired goal less the achieved one; on for a goal env")
    memory: int = setting(0, "Units of an LSTM before the last dense layer; 0 is none", 0, 65_536)
    kwargs: dict[str, Any] = setting({}, "Arguments for the constructor of a network of your own")
    module: str | None = setting(
        None, "The registered `nn.Module` that comes before the layers; set it with `network=`"
    )


@dataclass
class OutputSettings:
    dueling: bool = setting(False, "Separate value and advantage streams; set it with `output=`")
    distribution: str = setting(
        "scalar", "What is learned per action", choices=("scalar", "c51", "qr", "iqn", "histogram")
    )
    atoms: int = setting(51, "Atoms (c51), quantiles (qr), sampled quantiles (iqn) or bins (histogram)", 2, 1024)
    v_min: float = setting(-10.0, "c51 and histogram: lowest return")
    v_max: float = setting(10.0, "c51 and histogram: highest return")
    action_samples: int = setting(
        0, "iqn: samples of their own that choose the next action; 0 reuses those that value it", 0, 1024
    )
    noisy: bool = setting(False, "Noisy layers in the streams")
    noise: float = setting(0.5, "Initial noise scale of noisy layers", 0, 100)


@dataclass
class AgentSettings:
    """What every algorithm has. Its own `Settings` class adds to these."""

    name: str = setting("dqn", "Set it with `agent=`", fixed=True)
    kind: str = setting("q", "The registered algorithm that the preset uses", fixed=True)
    gamma: float = setting(0.99, "Discount", 0, 1, search=(0.9, 0.95, 0.98, 0.99, 0.995))
    clip_reward: bool = setting(False, "The learner sees rewards clipped to the next two")
    reward_min: float = setting(-1.0, "Lowest clipped reward")
    reward_max: float = setting(1.0, "Highest clipped reward")
    reward_scale: float = setting(1.0, "The learner sees rewards times this, after any clipping", 1e-12, 1e12)
    normalize_values: bool = setting(
        False, "Learn values in tenths of the largest discounted return seen, whatever the rewards' scale", fixed=True
    )
    life_terminal: bool = setting(True, "Atari: a lost life ends the bootstrap")
    max_grad_norm: float | None = setting(None, "Clip the gradient to this norm; null does not clip", 1e-9, 1e9)
    optimizer: str = setting("adam", "Optimiser", choices=OPTIMIZERS, fixed=True)
    optimizer_eps: float = setting(1e-8, "Its epsilon; RMSProp adds it under the root, as DeepMind's did", 1e-30, 1)
    rmsprop_decay: float = setting(0.95, "Decay of RMSProp's averages", 0, 0.999999)
    rmsprop_momentum: float = setting(0.0, "RMSProp's momentum", 0, 0.999999)
    weight_decay: float = setting(0.0, "Each update shrinks weight matrices by this times the rate", 0, 100)
    lr: float = setting(5e-4, "Learning rate", 0, search=times(0.125, 0.25, 0.5, 2, 4, 8))
    lr_end_scale: float = setting(1.0, "The rate moves linearly to this multiple of `agent.lr`", 0, 100)
    lr_steps: int | None = setting(None, "Step of the final rate; null is `steps`", 1, MOST_STEPS, run_share=1)
    shift: int = setting(0, "Shift training images by up to this many pixels at random", 0, 32)


@dataclass
class TransferSettings:
    checkpoint: str | None = setting(None, "A run or policy whose weights a new run starts from")
    part: str = setting(
        "torso", "What is taken: all but the last dense layer and the head, or all", choices=TRANSFERRED_LAYERS
    )
    freeze: bool = setting(False, "Leave the torso as it came")


@dataclass
class ReplaySettings:
    capacity: int = setting(100_000, "Transitions kept", 1, MOST_STEPS, fixed=True)
    compress: bool = setting(False, "Compress each frame with LZ4", fixed=True)
    prioritized: bool = setting(False, "Sample in proportion to the last error", fixed=True)
    alpha: float = setting(0.5, "Exponent on priorities", 0, 1)
    beta: float = setting(0.4, "Exponent on importance weights at step 0; it rises to 1", 0, 1)
    beta_steps: int | None = setting(None, "Step at which beta is 1; null is `steps`", 1, MOST_STEPS, run_share=1)
    hindsight: float = setting(
        0.0, "Share of a batch whose goal is relabelled; a new run on a goal env gets 0.8", 0, 1, fixed=True
    )


@dataclass
class LogSettings:
    every: int = setting(1000, "Steps between training metrics", 1, MOST_STEPS)
    trackers: list[str] = setting([], "Also send the config and metrics to these", choices=("mlflow", "wandb"))


@dataclass
class EvalSettings:
    every: int = setting(10_000, "Steps between evaluations; 0 turns evaluation off", 0, MOST_STEPS)
    episodes: int = setting(10, "Episodes per evaluation", 1, 100_000)
    epsilon: float = setting(0.0, "Chance of a random action in evaluation and play", 0, 1)
    max_steps: int | None = setting(None, "Cap on an episode; null is the env's limit, or else 10,000", 1, 10**7)
    clip_steps: int = setting(0, "Steps of a clip that each evaluation sends to TensorBoard; 0 sends none", 0, 10_000)
    stop_at: float | None = setting(None, "Save and stop at the first evaluation that reaches this score")
    kwargs: dict[str, Any] = setting({}, "Arguments for evaluation's env, over `env.kwargs`")
    wrappers: list[Any] | None = setting(None, "Evaluation's wrappers; null is `env.wrappers`")


@dataclass
class CheckpointSettings:
    every: int = setting(25_000, "Steps between saves; 0 saves by the clock alone", 0, MOST_STEPS)
    minutes: float = setting(5.0, "Longest time between saves", 1e-4, 1e6)
    keep: int = setting(2, "Checkpoints kept", 2, 10**6)
    replay: bool = setting(True, "Save the replay; without it, a resumed run refills it and is not exact")


@dataclass
class ComputeSettings:
    layout: str = setting("auto", "Memory format of images", choices=("auto", "nhwc", "nchw"))
    precision: str = setting("auto", "Arithmetic of the hidden layers", choices=("auto", "fp32", "tf32", "bf16"))
    threads: int | None = setting(None, "CPU threads; null is every core for images and one otherwise", 1, 1024)
    split: bool = setting(False, "Atari on a CPU: the emulators get half of the threads, and learning the rest")
    sparse: bool | None = setting(
        None, "Convolve only the patches that differ in a batch; null is on for built-in code on a CPU in fp32"
    )
    graphs: bool | None = setting(None, "Run as CUDA graphs; null is on for built-in code on CUDA")
    device_replay: bool | None = setting(None, "Sample the replay on the device; null is on for CUDA where it fits")
    compile: bool | None = setting(None, "On a CPU, run as compiled C; null compiles built-in code once a run is long")


@dataclass
class Provenance:
    """Which of a run's settings the user chose. It is stored with them, and is no setting itself."""

    overrides: list[str] = field(default_factory=list)  # the keys that the user set
    tuned_steps: int = setting(100_000, "The length of run for which the preset chose its schedules", 1)
    checksum: int | None = None  # of the other settings, to notice edits; None if `overrides` may be incomplete


@dataclass
class Settings:
    steps: int | None = setting(100_000, "Stop at this many agent steps, summed over envs", 1, MOST_STEPS)
    minutes: float | None = setting(None, "Stop after this much wall time in one launch", 1e-4, 1e8)
    seed: int = setting(0, "Seeds everything", 0, 2**32 - 1, fixed=True)
    device: str = setting("auto", "`auto`, `cpu`, `cuda`, `cuda:N` or `mps`")
    name: str | None = setting(None, "The run's folder name; null makes a unique one", fixed=True)
    display: bool = setting(False, "Show the game while training")
    callbacks: list[str] = setting(
        [], "Registered functions, as `module:name`, that are called for each line of metrics"
    )
    env: EnvSettings = field(default_factory=EnvSettings)
    data: DataSettings = field(default_factory=DataSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    output: OutputSettings = field(default_factory=OutputSettings)
    agent: AgentSettings = field(default_factory=AgentSettings)
    replay: ReplaySettings = field(default_factory=ReplaySettings)
    transfer: TransferSettings = field(default_factory=TransferSettings)
    log: LogSettings = field(default_factory=LogSettings)
    eval: EvalSettings = field(default_factory=EvalSettings)
    checkpoint: CheckpointSettings = field(default_factory=CheckpointSettings)
    compute: ComputeSettings = field(default_factory=ComputeSettings)
    provenance: Provenance = field(default_factory=Provenance)


def has_env(settings: Settings) -> bool:
    return settings.env.id != NO_ENV


def task_name(settings: Settings) -> str:
    """The env's id, or without one the log's name."""
    return settings.env.id if has_env(settings) else re.split(r"[/\\]", str(settings.data.source))[-1]


def flatten(tree: dict[Any, Any], prefix: str = "") -> Flat:
    """A nested mapping under dotted keys. Each of the env's own arguments stays whole."""
    flat: Flat = {}
    for key, value in tree.items():
        if isinstance(value, dict) and not f"{prefix}{key}".startswith(KWARGS):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def flat_settings(settings: Settings) -> Flat:
    return flatten({key: value for key, value in asdict(settings).items() if key != "provenance"})


def non_default_settings(settings: Settings) -> Flat:
    defaults = flat_settings(Settings(agent=type(settings.agent)()))
    return {key: value for key, value in flat_settings(settings).items() if (key, value) not in defaults.items()}


def learning_settings(settings: Settings, also: tuple[str, ...] = ()) -> Flat:
    """All but the operational ones, and any keys in `also`."""
    return {
        key: value for key, value in flat_settings(settings).items() if key in also or not key.startswith(OPERATIONAL)
    }
