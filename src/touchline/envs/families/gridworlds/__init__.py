"""Level-based foraging and the robot warehouse, which are Gymnasium envs for teams."""
