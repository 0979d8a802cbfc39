"""EnvPool's envs, which are written in C++ and stepped by its own threads."""
