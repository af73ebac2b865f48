"""The study file and the commands. The statistics and sensor rules are in other packages."""
