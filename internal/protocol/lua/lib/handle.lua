-- The note that detach.lua left for the handle whose id is ARGV[2]. The taker is
-- the token of the last attempt to resume it.
local note = side .. 'handle:' .. ARGV[2]
local noted_witness, handle_token, taker = unpack(redis.call('HMGET', note, 'witness', 'token', 'taker'), 1, 3)
