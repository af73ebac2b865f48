"""The self-contained HTML report. It draws and describes what other packages computed."""
