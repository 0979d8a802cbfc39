"""From Gymnasium's and PettingZoo's interfaces to the step format."""
