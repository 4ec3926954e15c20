# Every examples/<name>.cpp is the program example_<name>.
