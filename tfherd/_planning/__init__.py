"""Pure decisions: what each task runs, where, and whether a deploy starts, resumes or attaches."""
