"""Reading the models of Stable-Baselines3, and the Zoo's folders around them."""
