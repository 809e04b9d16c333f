-- Shows that the node answers and runs scripts.
return 1
