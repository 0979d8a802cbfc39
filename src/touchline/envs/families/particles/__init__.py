"""The particle tasks of Lowe et al. (2017), as mpe2 defines them, for many envs at once."""
