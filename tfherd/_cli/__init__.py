"""The `tfherd` command: it runs a playbook, and shows what happens."""
