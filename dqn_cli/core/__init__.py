"""Records, settings and device handling that every other package builds on."""
