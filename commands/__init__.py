"""The commands. They import the rest only when they run, so that --help is instant."""
