"""MaMuJoCo, from Gymnasium-Robotics: a MuJoCo robot whose joints are divided among agents."""
