"""MinAtar: five Atari games in miniature (Young and Tian, 2019)."""
