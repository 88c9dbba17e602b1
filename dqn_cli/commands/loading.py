"""What play, eval and export share: the policy that the flags name."""

from argparse import Namespace
from pathlib import Path

from dqn_cli.store.policy_file import PolicyFile, find_policy
from dqn_cli.store.pretrained import pretrained_policy


def named_policy(args: Namespace) -> tuple[PolicyFile, Path]:
    """Its `eval.epsilon` is the one that was asked for."""
    saved, path = find_policy(args.checkpoint) if args.pretrained is None else pretrained_policy(args.pretrained)
    if getattr(args, "epsilon", None) is not None:
        saved.settings.eval.epsilon = args.epsilon
    return saved, path
