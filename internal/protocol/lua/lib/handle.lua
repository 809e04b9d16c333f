-- The note that detach.lua left for the handle whose id is ARGV[2].
local note = side .. 'handle:' .. ARGV[2]
local noted_witness, handle_token = string.match(redis.call('GET', note) or '', '^(%S*) (.*)$')
