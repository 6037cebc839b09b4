"""Log replay: simulate proposals in a recorded scene, score them and label them."""
