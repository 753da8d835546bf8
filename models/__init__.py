"""Model classes: how outcomes are drawn, how far models are apart, and which alternatives are closest."""
