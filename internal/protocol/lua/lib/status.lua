-- What every script starts with: the prefix of the side keys, and the statuses as in command.go.
local side = ARGV[1]
local DONE, REFUSED, DATA, OTHER_LIMIT, GONE = 1, 0, -1, -2, -3
