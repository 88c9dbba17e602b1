"""The YAML files that Hydra composes, installed as dqn_cli.configs."""
