"""From a command line to checked settings. Only this package knows Hydra."""
