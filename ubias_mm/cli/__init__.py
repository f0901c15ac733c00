"""The `ubias` command: a thin layer on the verbs. Its arguments are in ubias_cli.py."""
