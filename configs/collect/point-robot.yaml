family: point-robot
