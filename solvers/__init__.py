"""Back ends and general methods: linear programs, cutting planes, branching. Nothing here knows a bandit."""
