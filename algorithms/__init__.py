"""Learning algorithms behind one ask-and-tell interface, their estimators, and the simulator."""
