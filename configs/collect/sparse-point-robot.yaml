family: sparse-point-robot
